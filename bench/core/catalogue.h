/* The benchmark's axes, workloads and waits, as the harness reads them. */
#ifndef BENCH_CATALOGUE_H
#define BENCH_CATALOGUE_H

#include "support/json.h"

void catalogue_write(struct json *j);

#endif
