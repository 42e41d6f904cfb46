/* Finding what the provider offers of a program, on which all ranks agree. */
#ifndef BENCH_SCENARIO_TERMS_H
#define BENCH_SCENARIO_TERMS_H

#include "workloads/scenario/objects.h"

/* Sets o->fabric.info, and drops the traits that fi_getinfo() refuses. */
int terms_ask(struct objects *o, const struct options *options,
	      const char *source);
/* Fits the program to the least that any rank's open endpoints can do. */
int terms_agree(struct objects *o);

#endif
