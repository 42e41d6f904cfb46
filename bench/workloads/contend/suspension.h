/* Putting the calling thread to sleep once, inside a marked call. */
#ifndef BENCH_SUSPENSION_H
#define BENCH_SUSPENSION_H

#include <signal.h>
#include <stdint.h>
#include <time.h>

/* The armed thread sets this around the call. */
extern __thread volatile sig_atomic_t suspension_in_call;

int suspension_arm(timer_t *timer, uint64_t after_ns, uint64_t length_ns);
/* Returns whether the thread was put to sleep. */
int suspension_disarm(timer_t timer);

#endif
