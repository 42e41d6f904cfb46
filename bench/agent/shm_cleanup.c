#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/shm_cleanup.h"

/* The shm provider names each 16 MiB region after the process that made it. */
void remove_shm_files_of(pid_t child)
{
	char pattern[64];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/dev/shm/%d:[0-9]*:[0-9]*", child);
	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++) {
		struct stat file;

		if (!lstat(found.gl_pathv[i], &file) &&
		    file.st_uid == geteuid())
			unlink(found.gl_pathv[i]);
	}
	globfree(&found);
}
