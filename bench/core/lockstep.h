/*
 * An exact trial. One rank runs at a time, and hands over when it finds its
 * queues empty, so no count depends on how fast either runs.
 *
 * The benchmark counts nothing itself. It marks each part with the two calls
 * below, which callgrind is told to watch: opening the fabric, connecting, a
 * warm-up, two windows of --exact messages each, some empty polls, and closing.
 */
#ifndef BENCH_LOCKSTEP_H
#define BENCH_LOCKSTEP_H

#include "core/record.h"
#include "workloads/workload.h"

void lockstep_part_begins(void);
void lockstep_part_ends(void);

/* Runs every part between connecting and closing. */
int lockstep_measure(struct session *s, const struct workload_ops *workload,
		     struct record *record);

#endif
