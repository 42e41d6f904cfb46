/*
 * Preloaded over libfabric, this warns in fi_fabric() as a provider would, and
 * then breaks in the way that BREAK names.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static void (*volatile no_function)(void);
static int *volatile nowhere;
static volatile int calls;

static NOINLINE void call_null(void)
{
	no_function();
	calls++;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static NOINLINE void recurse(void)
{
	if (++calls)
		recurse();
	calls--;
}

/* With a second thread, malloc takes the lock that it then dies with. */
static void *rest(void *unused)
{
	for (;;)
		pause();
	return unused;
}

static NOINLINE void free_twice(void)
{
	void *volatile block = malloc(20000), *volatile fence = malloc(20000);

	free(block);
	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
	free(block);
	free(fence);
}

static void *write_to_null(void *unused)
{
	*nowhere = 1;
	return unused;
}

/* The unwinder faults as it follows this return address. */
static NOINLINE void smash(void)
{
	((void *volatile *)__builtin_frame_address(0))[1] = (void *)8;
	abort();
}

static void break_as(const char *way)
{
	pthread_t thread;

	pthread_create(&thread, NULL,
		       strcmp(way, "thread") ? rest : write_to_null, NULL);
	if (!strcmp(way, "null"))
		call_null();
	if (!strcmp(way, "overflow"))
		recurse();
	if (!strcmp(way, "heap"))
		free_twice();
	if (!strcmp(way, "smash"))
		smash();
	/* The benchmark's watchdog expires, with no need to wait for it. */
	if (!strcmp(way, "alarm"))
		raise(SIGALRM);
	fputs("breaker: waiting\n", stderr);
	pthread_join(thread, NULL);
}

static void warn(int line, const char *words)
{
	if (getenv("FI_LOG_LEVEL"))
		fprintf(stderr,
			"libfabric:%d:1700000000::tcp:fabric:opening():%d<warn>"
			" "
			"%s at %p\n",
			getpid(), line, words, (void *)&line);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	__typeof__(fi_fabric) *real = dlsym(RTLD_NEXT, "fi_fabric");
	const char *way = getenv("BREAK");
	int ret = real(attr, fabric, context);

	warn(way ? 10 : 20, "all versions say this");
	if (way) {
		warn(30, "cannot read /home/zoe/secret");
		break_as(way);
	}
	return ret;
}
