/* --getinfo: asks with the user's --hint values, and prints what came of it. */
#ifndef BENCH_GETINFO_H
#define BENCH_GETINFO_H

#include "core/options.h"

/* The result is left in outcome_get(). */
void getinfo_run(const struct options *o);

#endif
