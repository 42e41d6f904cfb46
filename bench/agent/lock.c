#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "agent/lock.h"

/* Not $TMPDIR: every user's runs must find the same file. */
#define LOCK_FILE "/tmp/fabdiff.lock"
#define FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK)

int hold_machine_lock(void)
{
	int fd;

	umask(0);
	/* The kernel may refuse O_CREAT alone on another user's file in /tmp.
	 */
	fd = open(LOCK_FILE, FLAGS | O_CREAT | O_EXCL, 0444);
	if (fd < 0)
		fd = open(LOCK_FILE, FLAGS);
	if (fd < 0 || flock(fd, LOCK_EX)) {
		perror(LOCK_FILE);
		return 1;
	}
	puts("locked");
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
