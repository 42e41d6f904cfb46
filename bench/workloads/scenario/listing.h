/* A program as a reader sees it, with a line for each call. */
#ifndef BENCH_SCENARIO_LISTING_H
#define BENCH_SCENARIO_LISTING_H

#include "workloads/scenario/program.h"

/* Tells the harness the set-up, and the steps once they are fitted. */
void listing_say(const struct program *p, bool is_fitted, bool is_rdm);

#endif
