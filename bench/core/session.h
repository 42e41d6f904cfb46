/* One connected peer and its event loop: what a workload works with. */
#ifndef BENCH_SESSION_H
#define BENCH_SESSION_H

#include "core/control.h"
#include "core/window.h"
#include "fabric/connect.h"
#include "support/histogram.h"
#include "support/util.h"
#include "wait/wait.h"

/* Not a round number, so that it seldom expires just as a window ends. */
#define SESSION_TIMEOUT_MS 97

#define MAX_FIGURES 8

/* Counts that only one workload has. */
struct figures {
	unsigned count;
	struct figure {
		const char *name;
		uint64_t value;
	} list[MAX_FIGURES];
};

struct session {
	struct link link;
	struct waiter waiter;
	const struct options *options;
	/* Set by the workload: the messages that ended their journey here. */
	uint64_t delivered;
	struct figures figures;
	void *state;   /* the workload's own */
	bool is_timed; /* false while warming up */
	struct link_plan plan;
	struct control control;
	struct fabric fabric;
	struct connection connection;
	struct window window;
	struct histogram latency;
	uint64_t polled_ns; /* when the queues were last known to be read */
	/* Set by a workload whose payloads travel on further links. */
	const struct link *children;
	unsigned child_count;
};

/* Brings the window up to date with a time that the caller has read. */
void session_check_time(struct session *s, uint64_t now);
/* The rest of a turn that found the queues empty. */
int session_wait(struct session *s, int timeout_ms);

static inline int session_end_turn(struct session *s, enum turn_cost cost)
{
	if (unlikely(window_check_is_due(&s->window, cost)))
		session_check_time(s, now_ns());
	return 0;
}

/* One turn of the loop: read the queues, and wait if they were empty. */
static ALWAYS_INLINE int session_turn_within(struct session *s, int timeout_ms)
{
	int found = waiter_read(&s->waiter);

	if (found > 0)
		return session_end_turn(s, TURN_BUSY);
	return found ? -1 : session_wait(s, timeout_ms);
}

static ALWAYS_INLINE int session_turn(struct session *s)
{
	return session_turn_within(s, SESSION_TIMEOUT_MS);
}

/* As session_turn(), but it sleeps no longer than the window lasts. */
int session_turn_in_window(struct session *s);
/* A turn that sleeps only if an EQ event would end the sleep. */
int session_turn_for_events(struct session *s);
/* A turn after a full queue refused a post. */
int session_make_room(struct session *s);

/* Posts one payload, making room for it if need be. */
int session_send(struct session *s);
/* Turns until this many messages have arrived in the phase, or its end. */
int session_await(struct session *s, uint64_t received);

/* Ends a phase: the client says so once its sends are done, the server echoes.
 */
int session_finish(struct session *s);
/* Records one of the workload's figures. Too many fail the trial. */
void session_note(struct session *s, const char *name, uint64_t value);
/* For a further link, with so many messages in flight. */
struct link_plan session_child_plan(struct session *s, size_t depth,
				    bool own_cq);

/* Zeroes the counts of the phase; nothing may be in flight. */
void session_reset(struct session *s);
/* Swaps a number on the control socket, and keeps the fabric moving. */
int session_swap(struct session *s, uint64_t mine, uint64_t *theirs);
int session_barrier(struct session *s);

/*
 * If this peer has long been reading its queues in vain, writes how many
 * payloads it ever sent and received. Where both peers do, a gap between
 * those counts tells a lost payload from a peer that is stuck or slow.
 */
void session_write_stall(const struct session *s, struct json *j);

static inline uint64_t session_progress(const struct session *s)
{
	const struct link_counts *counts = &s->link.counts;

	/* A client that sends is answered by credits, which are not payloads.
	 */
	return counts->sent ? counts->sent
			    : max_u64(counts->received, s->delivered);
}

#endif
