/* The halves of `stream`, which other workloads build on. */
#ifndef BENCH_STREAM_H
#define BENCH_STREAM_H

#include "workloads/workload.h"

/* With two credits in circulation, the sender stays busy while one travels. */
static inline uint64_t messages_per_credit(const struct options *o)
{
	return max_u64(1, o->in_flight / 2);
}

int stream_client(struct session *s);
int stream_server(struct session *s);
/* Receives payloads, and answers every so many with a credit. */
int credit_server(struct session *s, uint64_t credit_every);

#endif
