#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "agent/dump.h"

#define MAX_FILE_BYTES (1 << 20)

static void dump_file(const char *path)
{
	static char content[MAX_FILE_BYTES];
	char real[PATH_MAX];
	size_t size = 0;
	FILE *file;

	if (!realpath(path, real))
		return;
	file = fopen(path, "re");
	if (file) {
		size = fread(content, 1, sizeof(content), file);
		fclose(file);
	}
	printf("%s%c%s%c%zu%c", path, 0, real, 0, size, 0);
	fwrite(content, 1, size, stdout);
}

int dump_files(char **patterns)
{
	for (; *patterns; patterns++) {
		glob_t found;

		if (glob(*patterns, 0, NULL, &found))
			continue;
		for (size_t i = 0; i < found.gl_pathc; i++)
			dump_file(found.gl_pathv[i]);
		globfree(&found);
	}
	return 0;
}
