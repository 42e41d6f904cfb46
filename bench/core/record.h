/* The record that a rank prints when its trial ends. */
#ifndef BENCH_RECORD_H
#define BENCH_RECORD_H

#include "core/session.h"
#include "core/turn_log.h"
#include "meters/all.h"

#define LOCKSTEP_WINDOWS 2

/* A record adds up the timed phases: one window, or many turns. */
struct record {
	unsigned earlier_trials; /* those that this process ran before */
	uint64_t delivered, sent;
	struct counters counters;
	struct wait_counts queues;
	struct window window;
	struct histogram latency;
	/* The server of several clients merges their histograms here. */
	struct histogram clients_latency;
	struct turn_log turns;
	/* The harness divides callgrind's counts by the messages and polls. */
	struct {
		unsigned windows;
		uint64_t messages[LOCKSTEP_WINDOWS], empty_polls;
		uint64_t grown_bytes[LOCKSTEP_WINDOWS];
	} lockstep;
};

/* Adds the phase that has just ended, and empties the session's histogram. */
void record_add_phase(struct record *r, struct session *s);
/* Every rank calls this, once the fabric has nothing more to move. */
int record_merge_latencies(struct record *r, struct control *control);
void record_write_rank(const struct options *o, struct json *j);
/* This record is for a trial that measures nothing. */
void record_print_outcome(const struct record *r, const struct options *o);
void record_print(const struct record *r, const struct session *s,
		  const struct meters *meters);

#endif
