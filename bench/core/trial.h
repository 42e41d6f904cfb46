/* One rank's part of a trial, from the handshake to printing the record. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "core/options.h"

/* The result is left in outcome_get(). */
void trial_run(const struct options *o);

#endif
