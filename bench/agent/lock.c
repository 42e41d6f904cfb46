#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/lock.h"

/* Every user's runs must find the same file, so it is not in $TMPDIR. */
#define USUAL_LOCK_FILE "/tmp/fabdiff.lock"
#define FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK)

int hold_machine_lock(void)
{
	const char *chosen = getenv("FABDIFF_LOCK");
	const char *path = chosen && *chosen ? chosen : USUAL_LOCK_FILE;
	int fd;

	umask(0);
	/* O_CREAT alone may be refused on another user's file in /tmp. */
	fd = open(path, FLAGS | O_CREAT | O_EXCL, 0444);
	if (fd < 0)
		fd = open(path, FLAGS);
	if (fd < 0 || flock(fd, LOCK_EX)) {
		perror(path);
		return 1;
	}
	puts("locked");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
