#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "support/outcome.h"
#include "workloads/contend/suspension.h"

/* The signal comes again and again, until it lands inside the call. */
#define RETRY_NS 200000

__thread volatile sig_atomic_t suspension_in_call;
static __thread volatile sig_atomic_t has_happened;
static __thread uint64_t suspension_ns;
static __thread timer_t own_timer;

static void suspend(int signal_number)
{
	static const struct itimerspec never;
	int saved = errno;

	(void)signal_number;
	if (suspension_in_call && !has_happened) {
		has_happened = 1;
		timer_settime(own_timer, 0, &never, NULL);
		sleep_until_ns(now_ns() + suspension_ns);
	}
	errno = saved;
}

int suspension_arm(timer_t *timer, uint64_t after_ns, uint64_t length_ns)
{
	struct sigaction action = {.sa_handler = suspend,
				   .sa_flags = SA_RESTART};
	struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
				 .sigev_signo = SIGRTMIN};
	struct itimerspec times = {{0, RETRY_NS},
				   {(time_t)(after_ns / NS_PER_S),
				    (long)(after_ns % NS_PER_S) | 1}};

	/* Older glibc has no public name for this member. */
	event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
	has_happened = 0;
	suspension_ns = length_ns;
	if (sigaction(SIGRTMIN, &action, NULL) ||
	    timer_create(CLOCK_MONOTONIC, &event, timer))
		return fail(-errno, "timer_create");
	own_timer = *timer;
	return timer_settime(*timer, 0, &times, NULL)
		       ? fail(-errno, "timer_settime")
		       : 0;
}

int suspension_disarm(timer_t timer)
{
	timer_delete(timer);
	return has_happened;
}
