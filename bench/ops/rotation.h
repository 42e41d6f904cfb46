/* --buffers: each operation takes the next buffer of a working set. */
#ifndef BENCH_ROTATION_H
#define BENCH_ROTATION_H

#include "fabric/endpoint.h"

/* Wraps the endpoint's ops, so that a trial with one buffer pays nothing. */
void rotation_enable(struct endpoint *e);

#endif
