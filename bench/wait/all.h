/* Every wait, in the order in which help and charts list them. */
#ifndef BENCH_ALL_WAITS_H
#define BENCH_ALL_WAITS_H

#include "wait/wait.h"

/* The list ends with NULL. */
extern const struct wait_ops *const waits[];

const struct wait_ops *wait_find(const char *name);

#endif
