/*
 * Preloaded into the benchmark, this plants a fault in the trials whose options
 * have every word of PLANT_IN. It sees them as the benchmark parses them.
 *
 * PLANT_LOSS_PERCENT makes the benchmark's own clock run fast, which is a loss
 * of just that size in any workload. PLANT_CRASH ends the rank.
 */
#include <dlfcn.h>
#include <getopt.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static long loss_percent, planted_ns;
static bool crashes;

static bool has_word(char *const *argv, const char *word)
{
	for (; *argv; argv++)
		if (!strcmp(*argv, word))
			return true;
	return false;
}

static bool is_planted(char *const *argv)
{
	char words[512], *rest;

	snprintf(words, sizeof(words), "%s", getenv("PLANT_IN") ?: "none");
	for (char *word = strtok_r(words, " ", &rest); word;
	     word = strtok_r(NULL, " ", &rest))
		if (!has_word(argv, word))
			return false;
	return true;
}

int getopt_long(int argc, char *const *argv, const char *letters,
		const struct option *table, int *index)
{
	__typeof__(getopt_long) *real = dlsym(RTLD_NEXT, "getopt_long");
	const char *loss = getenv("PLANT_LOSS_PERCENT");

	if (!optind) {
		loss_percent =
			loss && is_planted(argv) ? strtol(loss, NULL, 10) : 0;
		planted_ns = 0;
		crashes = getenv("PLANT_CRASH") && is_planted(argv);
	}
	return real(argc, argv, letters, table, index);
}

/* Every trial opens an epoll set of its own, once its ranks have met. */
int epoll_create1(int flags)
{
	__typeof__(epoll_create1) *real = dlsym(RTLD_NEXT, "epoll_create1");

	if (crashes)
		raise(SIGSEGV);
	return real(flags);
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
	static __typeof__(clock_gettime) *real;
	long ns;
	int ret;

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");
	ret = real(clock, time);
	/* A program lies below its libraries, which must keep the true time. */
	if (!loss_percent || clock != CLOCK_MONOTONIC ||
	    (const char *)__builtin_return_address(0) > (const char *)sbrk(0))
		return ret;
	ns = time->tv_sec * 1000000000 + time->tv_nsec;
	planted_ns = planted_ns ?: ns;
	ns = planted_ns + (ns - planted_ns) * 100 / (100 - loss_percent);
	*time = (struct timespec){ns / 1000000000, ns % 1000000000};
	return ret;
}
