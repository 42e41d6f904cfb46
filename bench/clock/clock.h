/*
 * A preloaded clock for ranks in lockstep. Providers run timers, such as rxm's
 * for connection events and rxd's for resending. Under callgrind those would
 * fire after a different number of messages in every run.
 */
#ifndef BENCH_CLOCK_H
#define BENCH_CLOCK_H

#include <stdbool.h>

#define CLOCK_SWITCH_NAME "fabdiff_clock_switch"

/* While it is on, time passes for the calling thread only by being read. */
void fabdiff_clock_switch(bool on);

#endif
