/* Every workload, in the order in which help lists them. */
#ifndef BENCH_ALL_WORKLOADS_H
#define BENCH_ALL_WORKLOADS_H

#include "workloads/workload.h"

/* The list ends with NULL. */
extern const struct workload_ops *const workloads[];

const struct workload_ops *workload_find(const char *name);

#endif
