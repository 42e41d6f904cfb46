/* A transport, dressed as the few libfabric objects that workloads use. */
#ifndef BENCH_RAW_OBJECTS_H
#define BENCH_RAW_OBJECTS_H

#include "raw/transport.h"

/* Fills in the session's fabric, domain, endpoint and CQ. */
void raw_make_objects(struct raw *r, const struct transport_ops *ops);

#endif
