#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent/escort.h"
#include "agent/guard.h"
#include "support/shm_files.h"
#include "support/stack_dump.h"

#define NS_PER_S 1000000000LL

struct program {
	pid_t pid;
	int status;
	long long ended_ns; /* 0 while it runs */
	bool was_stopped;
};

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static pid_t start(char **argv)
{
	pid_t pid = fork();
	sigset_t none;

	if (pid)
		return pid;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	execvp(argv[0], argv);
	perror(argv[0]);
	_exit(127);
}

/* Returns whether any descendant is left. */
static bool reap(struct program *program)
{
	pid_t pid;
	int status;

	while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
		if (pid != program->pid)
			continue;
		program->ended_ns = now_ns();
		program->status = WIFEXITED(status) ? WEXITSTATUS(status)
						    : -WTERMSIG(status);
	}
	return !pid;
}

/* A stopped program's shell dies at once, and the rest may still be printing.
 */
static void await_end(struct program *program, int signals, unsigned grace_s)
{
	struct pollfd fds[] = {{signals, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
	struct signalfd_siginfo info;

	while (reap(program) && (program->was_stopped || !program->ended_ns)) {
		if (poll(fds, program->was_stopped ? 1 : 2, -1) < 0)
			continue;
		if (fds[0].revents) {
			if (read(signals, &info, sizeof(info)) < 0 ||
			    info.ssi_signo == SIGALRM)
				return;
			continue;
		}
		program->was_stopped = true;
		kill(0, SIGTERM);
		alarm(grace_s);
	}
}

static long long ns_of(struct timeval time)
{
	return time.tv_sec * NS_PER_S + time.tv_usec * 1000LL;
}

int escort(const char *report, unsigned grace_s, char **argv)
{
	struct program program = {0};
	struct rusage usage = {0};
	long long began_ns;
	sigset_t handled;
	FILE *file;

	prctl(PR_SET_NAME, ESCORT_NAME);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	setpgid(0, 0);
	sigemptyset(&handled);
	sigaddset(&handled, SIGCHLD);
	sigaddset(&handled, SIGTERM);
	sigaddset(&handled, SIGALRM);
	sigprocmask(SIG_BLOCK, &handled, NULL);
	began_ns = now_ns();
	program.pid = start(argv);
	if (program.pid < 0) {
		perror("fork");
		return 1;
	}
	await_end(&program, signalfd(-1, &handled, SFD_CLOEXEC), grace_s);
	end_descendants();
	getrusage(RUSAGE_CHILDREN, &usage);
	file = fopen(report, "we");
	if (!file) {
		perror(report);
		return 1;
	}
	fprintf(file,
		"status %d\nwas_stopped %d\nwall_ns %lld\nuser_ns %lld\n"
		"system_ns %lld\nresident_bytes %lld\n",
		program.status, program.was_stopped,
		(program.ended_ns ? program.ended_ns : now_ns()) - began_ns,
		ns_of(usage.ru_utime), ns_of(usage.ru_stime),
		usage.ru_maxrss * 1024LL);
	return fclose(file) != 0;
}

static bool has_variable(long pid, const char *wanted)
{
	char path[64], *variable = NULL;
	bool has_it = false;
	size_t size = 0;
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%ld/environ", pid);
	file = fopen(path, "re");
	if (!file)
		return false;
	while (!has_it && getdelim(&variable, &size, '\0', file) > 0)
		has_it = !strcmp(variable, wanted);
	free(variable);
	fclose(file);
	return has_it;
}

/* No other process is asked, since mpirun would pass the signal on. */
static bool keeps_stacks(long pid, const char *directory)
{
	char pattern[512];
	glob_t found;

	snprintf(pattern, sizeof(pattern), "%s/stack-*-%ld", directory, pid);
	if (glob(pattern, 0, NULL, &found))
		return false;
	globfree(&found);
	return true;
}

static unsigned signal_witnessed(const char *directory, int number)
{
	DIR *processes = opendir("/proc");
	const struct dirent *entry;
	unsigned reached = 0;
	char variable[512];

	if (!processes)
		return 0;
	snprintf(variable, sizeof(variable), WITNESS_VARIABLE "=%s", directory);
	while ((entry = readdir(processes))) {
		long pid = strtol(entry->d_name, NULL, 10);

		if (pid <= 0 || !has_variable(pid, variable) ||
		    (number != SIGKILL && !keeps_stacks(pid, directory)) ||
		    kill((pid_t)pid, number))
			continue;
		if (number == SIGKILL)
			remove_shm_files_of((pid_t)pid);
		reached++;
	}
	closedir(processes);
	return reached;
}

/* A process may fork during one pass, and one that is stuck may never die. */
int end_witnessed(const char *directory)
{
	for (int pass = 0; pass < 100 && signal_witnessed(directory, SIGKILL);
	     pass++)
		usleep(10000);
	return 0;
}

int ask_witnessed(const char *directory)
{
	signal_witnessed(directory, STACK_DUMP_SIGNAL);
	return 0;
}

int await_file(const char *path)
{
	while (access(path, F_OK))
		usleep(2000);
	return 0;
}
