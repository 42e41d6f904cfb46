/*
 * fabdiff-agent: starts processes on a node for the harness, over one pair of
 * pipes. Nodes need no Python, arguments meet no shell, and when the harness
 * goes away, however it does, end of input ends every child.
 *
 * A frame is a line "VERB ID LENGTH" and then LENGTH bytes.
 *   in:  spawn (arguments, environment: see spawn()), input, close, kill,
 *        stacks (ask a child for them: see support/stack_dump.h),
 *        own (a directory to make, and to remove at the end),
 *        ping (from then on, a long silence means that the link is cut)
 *   out: hello, out, err, exit (the exit code, or minus the signal)
 */
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/dump.h"
#include "agent/escort.h"
#include "agent/guard.h"
#include "agent/lock.h"
#include "agent/lookup.h"
#include "support/shm_files.h"
#include "support/stack_dump.h"

#define MAX_CHILDREN 256
#define MAX_FRAME (1 << 20)
#define MAX_WORDS 8192
#define CHUNK 65536
#define SILENCE_SECONDS 30

enum stream {
	INPUT,
	OUTPUT,
	ERRORS,
	STREAMS,
};

struct child {
	unsigned long id;
	pid_t pid; /* 0 if the slot is free */
	int fds[STREAMS];
};

static struct child children[MAX_CHILDREN];
static char own_directory[256];

static int remove_one(const char *path, const struct stat *file, int type,
		      struct FTW *place)
{
	(void)file, (void)type, (void)place;
	remove(path);
	return 0;
}

static void own(const char *path, size_t size)
{
	snprintf(own_directory, sizeof(own_directory), "%.*s", (int)size, path);
	/* Of two agents on one machine, the first owns it. */
	if (own_directory[0] != '/' || mkdir(own_directory, 0700))
		own_directory[0] = '\0';
}

static _Noreturn void leave(int code)
{
	end_descendants();
	if (own_directory[0]) {
		end_witnessed(own_directory);
		nftw(own_directory, remove_one, 8, FTW_DEPTH | FTW_PHYS);
	}
	exit(code);
}

static bool write_all(int fd, const char *data, size_t size)
{
	while (size) {
		ssize_t done = write(fd, data, size);

		if (done < 0)
			return false;
		data += done;
		size -= (size_t)done;
	}
	return true;
}

static void send_frame(const char *verb, unsigned long id, const char *data,
		       size_t size)
{
	static char frame[64 + CHUNK];
	size_t header =
		(size_t)snprintf(frame, 64, "%s %lu %zu\n", verb, id, size);

	memcpy(frame + header, data, size);
	if (!write_all(STDOUT_FILENO, frame, header + size))
		leave(1);
}

static void close_stream(struct child *c, enum stream stream)
{
	if (c->fds[stream] >= 0)
		close(c->fds[stream]);
	c->fds[stream] = -1;
}

static bool forward(struct child *c, enum stream stream)
{
	static char chunk[CHUNK];
	ssize_t got = c->fds[stream] < 0
			      ? 0
			      : read(c->fds[stream], chunk, sizeof(chunk));

	if (got > 0)
		send_frame(stream == OUTPUT ? "out" : "err", c->id, chunk,
			   (size_t)got);
	else if (!got || errno != EAGAIN)
		close_stream(c, stream);
	return got > 0;
}

static _Noreturn void become(char **argv, char **envp, int pipes[STREAMS][2],
			     pid_t parent)
{
	sigset_t none;

	setpgid(0, 0);
	/* The child must die even if the agent is killed with no warning. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != parent)
		_exit(127);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	for (int i = 0; i < STREAMS; i++)
		dup2(pipes[i][i != INPUT], i);
	execvpe(argv[0], argv, envp);
	dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
	_exit(127);
}

static struct child *find_child(bool running, unsigned long id)
{
	for (struct child *c = children; c < children + MAX_CHILDREN; c++)
		if (running ? c->pid && c->id == id : !c->pid)
			return c;
	return NULL;
}

static _Noreturn void give_up(const char *why)
{
	fprintf(stderr, "fabdiff-agent: %s\n", why);
	leave(1);
}

/* Each word ends in NUL and starts with 'a' (argument) or 'e' (variable). */
static void spawn(unsigned long id, char *words, size_t size)
{
	static char *argv[MAX_WORDS + 1], *envp[MAX_WORDS + 1];
	struct child *c = find_child(false, 0);
	int pipes[STREAMS][2], argc = 0, envc = 0;
	pid_t parent = getpid();

	for (char *word = words; word < words + size && argc + envc < MAX_WORDS;
	     word += strlen(word) + 1)
		*(word[0] == 'a' ? &argv[argc++] : &envp[envc++]) = word + 1;
	argv[argc] = envp[envc] = NULL;
	if (!c || !argc)
		give_up("too many processes, or no command");
	for (int i = 0; i < STREAMS; i++)
		if (pipe2(pipes[i], O_CLOEXEC))
			give_up("out of descriptors; raise `ulimit -n`");
	c->id = id;
	c->pid = fork();
	if (!c->pid)
		become(argv, envp, pipes, parent);
	if (c->pid < 0) {
		c->pid = 0;
		give_up("cannot fork; raise `ulimit -u`");
	}
	setpgid(c->pid, c->pid);
	for (int i = 0; i < STREAMS; i++) {
		c->fds[i] = pipes[i][i == INPUT];
		close(pipes[i][i != INPUT]);
		if (i != INPUT)
			fcntl(c->fds[i], F_SETFL, O_NONBLOCK);
	}
}

static void obey(const char *verb, unsigned long id, char *data, size_t size)
{
	struct child *c = find_child(true, id);

	if (!strcmp(verb, "spawn"))
		spawn(id, data, size);
	else if (!strcmp(verb, "own"))
		own(data, size);
	else if (!strcmp(verb, "ping"))
		alarm(SILENCE_SECONDS);
	else if (c && !strcmp(verb, "kill"))
		kill(-c->pid, SIGKILL);
	else if (c && !strcmp(verb, "stacks"))
		kill(-c->pid, STACK_DUMP_SIGNAL);
	else if (c && (!strcmp(verb, "close") ||
		       !write_all(c->fds[INPUT], data, size)))
		close_stream(c, INPUT);
}

/* Returns the bytes used, or 0 if the frame is not all there yet. */
static size_t take_frame(char *buffer, size_t filled)
{
	char *newline = memchr(buffer, '\n', filled), *space, *rest;
	unsigned long id;
	size_t size, header;

	if (!newline)
		return 0;
	header = (size_t)(newline + 1 - buffer);
	space = memchr(buffer, ' ', header);
	if (!space)
		give_up("malformed frame");
	id = strtoul(space, &rest, 10);
	size = strtoul(rest, &rest, 10);
	if (rest != newline || size > MAX_FRAME / 2)
		give_up("malformed frame");
	if (filled < header + size)
		return 0;
	*space = '\0';
	obey(buffer, id, buffer + header, size);
	return header + size;
}

static void read_frames(void)
{
	static char buffer[MAX_FRAME + 1];
	static size_t filled;
	ssize_t got = read(STDIN_FILENO, buffer + filled, MAX_FRAME - filled);
	size_t used;

	if (got <= 0)
		leave(0);
	filled += (size_t)got;
	while ((used = take_frame(buffer, filled))) {
		filled -= used;
		memmove(buffer, buffer + used, filled);
	}
}

static void reap(struct child *c)
{
	siginfo_t info = {0};
	char code[16];

	/* WNOWAIT keeps the child's id from reuse while we kill its group. */
	if (waitid(P_PID, (id_t)c->pid, &info, WEXITED | WNOHANG | WNOWAIT) ||
	    !info.si_pid)
		return;
	kill(-c->pid, SIGKILL);
	if (info.si_code != CLD_EXITED || info.si_status)
		remove_shm_files_of(c->pid);
	waitpid(c->pid, NULL, 0);
	c->pid = 0;
	while (forward(c, OUTPUT) || forward(c, ERRORS))
		;
	for (int i = 0; i < STREAMS; i++)
		close_stream(c, (enum stream)i);
	snprintf(code, sizeof(code), "%d",
		 info.si_code == CLD_EXITED ? info.si_status : -info.si_status);
	send_frame("exit", c->id, code, strlen(code));
}

static void take_signal(int signals)
{
	struct signalfd_siginfo info;

	if (read(signals, &info, sizeof(info)) != sizeof(info) ||
	    info.ssi_signo == SIGPIPE)
		return;
	if (info.ssi_signo != SIGCHLD)
		leave(1);
	for (struct child *c = children; c < children + MAX_CHILDREN; c++)
		if (c->pid)
			reap(c);
}

static void serve_once(int signals)
{
	struct pollfd fds[2 + 2 * MAX_CHILDREN] = {{STDIN_FILENO, POLLIN, 0},
						   {signals, POLLIN, 0}};
	struct child *owners[2 + 2 * MAX_CHILDREN];
	nfds_t count = 2;

	for (struct child *c = children; c < children + MAX_CHILDREN; c++)
		for (int i = OUTPUT; c->pid && i <= ERRORS; i++) {
			owners[count] = c;
			fds[count++] = (struct pollfd){c->fds[i], POLLIN, 0};
		}
	if (poll(fds, count, -1) < 0)
		return;
	for (nfds_t i = 2; i < count; i++)
		if (fds[i].revents)
			forward(owners[i], i % 2 ? ERRORS : OUTPUT);
	if (fds[1].revents)
		take_signal(signals);
	if (fds[0].revents)
		read_frames();
}

/* The harness has the agent spawn itself for these. */
static int run_errand(int count, const char *name, char **words)
{
	if (!strcmp(name, "--dump"))
		return dump_files(words);
	if (!strcmp(name, "--lock"))
		return hold_machine_lock();
	if (count > 2 && !strcmp(name, "--escort"))
		return escort(words[0], (unsigned)strtoul(words[1], NULL, 10),
			      words + 2);
	if (count == 1 && !strcmp(name, "--end-witnessed"))
		return end_witnessed(words[0]);
	if (count == 1 && !strcmp(name, "--ask-witnessed"))
		return ask_witnessed(words[0]);
	if (count == 1 && !strcmp(name, "--await"))
		return await_file(words[0]);
	if (count == 1 && !strcmp(name, "--address"))
		return print_address(words[0]);
	if (count == 1 && !strcmp(name, "--resolve"))
		return print_resolved(words[0]);
	puts("fabdiff-agent is started by fabdiff, and speaks to it on stdin "
	     "and stdout.");
	return 2;
}

/* RDMA pins its queues and buffers, and a login's soft limit is often tiny. */
static void raise_locked_memory_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_MEMLOCK, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_MEMLOCK, &limit);
}

int main(int argc, char **argv)
{
	static const int handled[] = {SIGCHLD, SIGTERM, SIGHUP,
				      SIGINT,  SIGPIPE, SIGALRM};
	char pid[16];
	sigset_t set;
	int signals;

	if (argc > 1)
		return run_errand(argc - 2, argv[1], argv + 2);
	raise_locked_memory_limit();
	sigemptyset(&set);
	for (size_t i = 0; i < sizeof(handled) / sizeof(*handled); i++)
		sigaddset(&set, handled[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	guard_this_process(&set);
	signals = signalfd(-1, &set, SFD_CLOEXEC);
	snprintf(pid, sizeof(pid), "%d", getpid());
	/* The newline parts the first frame from a login script's output. */
	send_frame("\nhello", 0, pid, strlen(pid));
	for (;;)
		serve_once(signals);
}
