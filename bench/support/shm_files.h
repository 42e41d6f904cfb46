/*
 * Removing the shm provider's files. It names each 16 MiB region after the
 * process that made it, and one that is killed leaves its regions behind. A
 * later process that gets the same id then fails in fi_enable(), with EBUSY.
 *
 * This is inline since the agent, the witness and the benchmark all need it.
 */
#ifndef BENCH_SHM_FILES_H
#define BENCH_SHM_FILES_H

#include <glob.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * The id must be that of a child that has ended and not been reaped, or the
 * caller's own while it uses no endpoint.
 */
static inline void remove_shm_files_of(pid_t pid)
{
	char pattern[64];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "/dev/shm/%d:[0-9]*:[0-9]*", pid);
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

#endif
