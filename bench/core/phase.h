/* A phase is one stretch of a workload's traffic, from a start to a drain. */
#ifndef BENCH_PHASE_H
#define BENCH_PHASE_H

#include "workloads/workload.h"

int phase_run(struct session *s, const struct workload_ops *workload,
	      uint64_t duration_ns);
/* Checks that every payload that a client sent has arrived, and only once. */
int phase_reconcile(struct session *s);
/* Reconciles two ranks, and resets their counts. Either may then sleep. */
int phase_settle(struct session *s);
/* For the watchdog: fails the trial if phase_reconcile() waits in vain. */
void phase_blame_lost_payloads(const struct session *s);

#endif
