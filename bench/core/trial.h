/* One rank's part of a trial, from the handshake to printing the record. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "core/options.h"

/* The result is left in outcome_get(). */
void trial_run(const struct options *o);
/*
 * In a sweep, closes what the last trial left open, unless the next can use it.
 * `next` is NULL if there is none.
 */
void trial_make_way_for(const struct options *next);

#endif
