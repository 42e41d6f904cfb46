/* The record that a rank prints when its trial ends. */
#ifndef BENCH_RECORD_H
#define BENCH_RECORD_H

#include "core/session.h"
#include "meters/all.h"

/* A record keeps the window's counts, which later phases would overwrite. */
struct record {
	uint64_t delivered, sent;
	struct counters counters;
	struct wait_counts queues;
	struct window window;
	struct histogram latency;
	/* The server of several clients merges their histograms here. */
	struct histogram clients_latency;
};

void record_take(struct record *r, const struct session *s);
/* Every rank calls this, once the fabric has nothing more to move. */
int record_merge_latencies(struct record *r, struct control *control);
void record_write_rank(const struct options *o, struct json *j);
void record_print(const struct record *r, const struct session *s,
		  const struct meters *meters);

#endif
