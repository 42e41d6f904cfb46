#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "clock/clock.h"
#include "support/util.h"

/* A busy rank reads the clock about this often, so timers keep their rates. */
#define NS_PER_READING 200

enum {
	WALL,
	STEADY,
	CLOCKS
};

/* The initial-exec model spares a call of the loader in each reading. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
	bool is_on;
	uint64_t now_ns[CLOCKS];
	uint64_t ahead_ns[CLOCKS]; /* of real time, so that none goes back */
} thread;

static uint64_t real_ns(int which)
{
	struct timespec now;

	syscall(SYS_clock_gettime,
		which == WALL ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static uint64_t read_ns(int which)
{
	if (!thread.is_on)
		return real_ns(which) + thread.ahead_ns[which];
	thread.now_ns[WALL] += NS_PER_READING;
	thread.now_ns[STEADY] += NS_PER_READING;
	return thread.now_ns[which];
}

/*
 * Time starts at a whole second, over a second ahead. Every earlier timer has
 * then expired, and every millisecond ends after the same reading in each run.
 */
void fabdiff_clock_switch(bool on)
{
	for (int which = 0; which < CLOCKS; which++) {
		uint64_t *now = &thread.now_ns[which];

		if (on)
			*now = (read_ns(which) / NS_PER_S + 2) * NS_PER_S;
		else
			thread.ahead_ns[which] = excess(*now, real_ns(which));
	}
	thread.is_on = on;
}

int clock_gettime(clockid_t id, struct timespec *time)
{
	bool is_wall = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE;
	uint64_t now;

	if (!is_wall && id != CLOCK_MONOTONIC && id != CLOCK_MONOTONIC_RAW &&
	    id != CLOCK_MONOTONIC_COARSE)
		return (int)syscall(SYS_clock_gettime, id, time);
	now = read_ns(is_wall ? WALL : STEADY);
	*time = (struct timespec){(time_t)(now / NS_PER_S),
				  (long)(now % NS_PER_S)};
	return 0;
}

/* A name of our own avoids libc's prototype, which differs by release. */
int wall_clock(struct timeval *time, void *zone) __asm__("gettimeofday");

int wall_clock(struct timeval *time, void *zone)
{
	uint64_t now = read_ns(WALL);

	(void)zone;
	*time = (struct timeval){(time_t)(now / NS_PER_S),
				 (suseconds_t)(now % NS_PER_S / NS_PER_US)};
	return 0;
}
