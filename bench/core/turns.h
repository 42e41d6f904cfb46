/*
 * Measuring in turns. The trials of several versions stay alive on the same
 * cores, and one runs for a millisecond or less while the others sleep. What
 * slows the machine for longer than that then slows them all alike.
 */
#ifndef BENCH_TURNS_H
#define BENCH_TURNS_H

#include "core/record.h"
#include "workloads/workload.h"

/* Warms up, and then fills the record with the timed turns of this rank. */
int turns_measure(struct session *s, const struct workload_ops *workload,
		  struct meters *meters, struct record *record);

#endif
