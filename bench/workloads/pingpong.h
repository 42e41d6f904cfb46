/* The parts of `pingpong` that other workloads build on. */
#ifndef BENCH_PINGPONG_H
#define BENCH_PINGPONG_H

#include "workloads/workload.h"

int round_trip(struct session *s);
int pingpong_client(struct session *s);
int echo_server(struct session *s);

extern const struct workload_ops workload_pingpong;

#endif
