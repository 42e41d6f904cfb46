#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/guard.h"
#include "support/shm_files.h"

/* In /proc/PID/stat the parent follows the name, and a one-letter state. */
static pid_t parent_of(long pid)
{
	char path[64], line[256] = "";
	const char *name_end;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%ld/stat", pid);
	file = fopen(path, "re");
	if (!file)
		return 0;
	line[fread(line, 1, sizeof(line) - 1, file)] = '\0';
	fclose(file);
	name_end = strrchr(line, ')');
	return name_end ? (pid_t)strtol(name_end + strlen(") S"), NULL, 10) : 0;
}

/* Kills our children. Their ids cannot be reused until we reap them. */
static unsigned kill_children(void)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	unsigned killed = 0;

	if (!processes)
		return 0;
	while ((entry = readdir(processes))) {
		long pid = strtol(entry->d_name, NULL, 10);

		if (pid > 0 && parent_of(pid) == getpid())
			killed += !kill((pid_t)pid, SIGKILL);
	}
	closedir(processes);
	return killed;
}

/* Returns the id of the child that it reaped, or 0. */
static pid_t reap_one(int options, int *status)
{
	siginfo_t ended = {0};

	if (waitid(P_ALL, 0, &ended, WEXITED | WNOWAIT | options) ||
	    !ended.si_pid)
		return 0;
	remove_shm_files_of(ended.si_pid);
	return waitpid(ended.si_pid, status, 0);
}

/* Each generation that is killed leaves its children to us, the subreaper. */
void end_descendants(void)
{
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	for (unsigned killed; (killed = kill_children());)
		while (killed--)
			reap_one(0, NULL);
}

static _Noreturn void guard(pid_t agent, const sigset_t *signals)
{
	prctl(PR_SET_NAME, "fabdiff-guard");
	close(STDIN_FILENO);
	for (;;) {
		int number = sigwaitinfo(signals, NULL), status;
		pid_t ended;

		if (number > 0 && number != SIGCHLD)
			kill(agent, number);
		while ((ended = reap_one(WNOHANG, &status)) > 0) {
			if (ended != agent)
				continue;
			end_descendants();
			exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
		}
	}
}

void guard_this_process(const sigset_t *signals)
{
	pid_t parent = getpid(), child;

	prctl(PR_SET_CHILD_SUBREAPER, 1);
	child = fork();
	if (child > 0)
		guard(child, signals);
	if (child < 0) {
		perror("fabdiff-agent: fork");
		exit(1);
	}
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (getppid() != parent)
		exit(1);
}
