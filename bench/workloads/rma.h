/* The half of `read` and `write` that other workloads build on. */
#ifndef BENCH_RMA_H
#define BENCH_RMA_H

#include "workloads/workload.h"

/* Keeps --window operations in flight, of which the target sees none. */
int one_sided_client(struct session *s);

#endif
