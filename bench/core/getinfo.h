/* --getinfo: calls fi_getinfo() with the --hint values; prints the outcome. */
#ifndef BENCH_GETINFO_H
#define BENCH_GETINFO_H

#include "core/options.h"

/* The result is left in outcome_get(). */
void getinfo_run(const struct options *o);

#endif
