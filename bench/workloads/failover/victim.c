#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/outcome.h"
#include "support/shm_files.h"
#include "workloads/failover/victim.h"

#define MAX_ARGUMENTS 512

static sigset_t closing_signal(void)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	return set;
}

/*
 * The victim's stdin is the control socket, and its stdout says when it is
 * ready. It is spawned, since some providers abort a process that forks.
 */
static int spawn_victim(pid_t *pid, char **argv, int control, int ready)
{
	posix_spawn_file_actions_t actions;
	sigset_t set = closing_signal();
	posix_spawnattr_t attributes;
	int ret;

	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, control, STDIN_FILENO);
	posix_spawn_file_actions_adddup2(&actions, ready, STDOUT_FILENO);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &set);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	ret = posix_spawn(pid, "/proc/self/exe", &actions, &attributes, argv,
			  environ);
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	return -ret;
}

int victim_start(const struct session *s, pid_t *pid)
{
	char *argv[MAX_ARGUMENTS + 2] = {0}, word = 1;
	int count = 0, ready[2], ret;

	for (; count < MAX_ARGUMENTS && s->options->argv[count]; count++)
		argv[count] = s->options->argv[count];
	argv[count] = "--helper";
	if (pipe2(ready, O_CLOEXEC))
		return fail(-errno, "pipe");
	ret = spawn_victim(pid, argv, s->control.fds[FIRST_CLIENT_RANK],
			   ready[1]);
	close(ready[1]);
	/* A NUL says "ready"; anything before it is a library talking. */
	while (!ret && read(ready[0], &word, 1) == 1 && word)
		;
	close(ready[0]);
	return ret || word ? fail(ret, "the victim did not connect") : 0;
}

void victim_strike(pid_t pid, enum fault fault)
{
	kill(pid, fault == FAULT_CLOSE	? SIGUSR1
		  : fault == FAULT_KILL ? SIGKILL
					: SIGSTOP);
}

void victim_end(pid_t pid)
{
	siginfo_t ended;

	kill(pid, SIGKILL);
	waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOWAIT);
	remove_shm_files_of(pid);
	waitpid(pid, NULL, 0);
}

int victim_await_fate(struct session *s)
{
	const struct timespec briefly = {0, (long)NS_PER_MS};
	sigset_t set = closing_signal();

	if (write(STDOUT_FILENO, "", 1) != 1)
		return fail(-errno, "write");
	while (sigtimedwait(&set, NULL, &briefly) < 0)
		if (waiter_read(&s->waiter) < 0 ||
		    endpoint_refill(&s->endpoint))
			return -1;
	if (s->options->endpoint_type == ENDPOINT_MSG)
		fi_shutdown(s->endpoint.ep, 0);
	endpoint_close(&s->endpoint);
	for (;;)
		pause();
}
