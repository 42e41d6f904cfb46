/*
 * One connected rank and its event loop: what a workload works with. A step of
 * the loop reads the queues, and waits if they were empty.
 */
#ifndef BENCH_SESSION_H
#define BENCH_SESSION_H

#include "core/control.h"
#include "core/window.h"
#include "fabric/connect.h"
#include "support/histogram.h"
#include "support/util.h"
#include "wait/wait.h"

/* The longest sleep is odd, so that it seldom expires just as a window ends. */
#define SESSION_TIMEOUT_MS 97
#define MAX_COUNTERS 8

/* A workload keeps counters for the formulas of its own metrics. */
struct counters {
	unsigned count;
	struct counter {
		const char *name;
		uint64_t value;
	} list[MAX_COUNTERS];
};

struct session {
	struct endpoint endpoint;
	struct waiter waiter;
	const struct options *options;
	/* The workload sets this to the messages whose journey ended here. */
	uint64_t delivered;
	struct counters counters;
	void *state;   /* the workload's own */
	bool is_timed; /* false while warming up */
	/* The workload sets this if a phase was too short to be true to it. */
	bool needs_longer_phase;
	/* It sets this if a message that has not arrived need not be lost. */
	bool leaves_messages_unmatched;
	/* In lockstep, a rank with nothing to do calls this and never sleeps.
	 */
	int (*hand_over)(struct session *s);

	/*
	 * A rank has a peer for each rank that it talks to, in their order.
	 * That is `endpoint` itself, but on the server of a workload with
	 * --ranks.
	 */
	struct endpoint *peers;
	unsigned peer_count;
	/* A workload may have further children on the same rdm endpoint. */
	struct endpoint *lanes;
	unsigned lane_count;

	struct endpoint_plan plan;
	struct control control;
	struct fabric fabric;
	struct connection connection;
	struct window window;
	struct histogram latency;

	uint64_t polled_ns; /* when the queues were last known to be read */
	/* These children of `endpoint` carry payloads too. */
	const struct endpoint *children;
	unsigned child_count;
	/* While the server awaits a client's last payloads, these say whose. */
	const struct endpoint *awaited;
	uint64_t expected;
};

/* Brings the window up to date with a time that the caller has read. */
void session_check_time(struct session *s, uint64_t now);
/* Finishes a step that found the queues empty. */
int session_wait(struct session *s, int timeout_ms);

static inline int session_end_step(struct session *s, enum step_cost cost)
{
	if (unlikely(window_check_is_due(&s->window, cost)))
		session_check_time(s, now_ns());
	return 0;
}

static ALWAYS_INLINE int session_step_within(struct session *s, int timeout_ms)
{
	int found = waiter_read(&s->waiter);

	if (found > 0)
		return session_end_step(s, STEP_BUSY);
	return found ? -1 : session_wait(s, timeout_ms);
}

static ALWAYS_INLINE int session_step(struct session *s)
{
	return session_step_within(s, SESSION_TIMEOUT_MS);
}

/* Takes a step that sleeps no longer than the window lasts. */
int session_step_in_window(struct session *s);
/* Takes a step that sleeps only if an EQ event would end the sleep. */
int session_step_for_events(struct session *s);
/* Takes a step after a full queue refused a post. */
int session_make_room(struct session *s);

/* These three post one message, and make room for it if need be. */
int session_send(struct session *s);
int session_send_to(struct session *s, struct endpoint *to);
int session_send_ctrl(struct session *s, struct endpoint *to,
		      enum ctrl_type type);
/* These two step until so many messages have arrived, or the phase ends. */
int session_await(struct session *s, uint64_t received);
int session_await_from(struct session *s, struct endpoint *from,
		       uint64_t received);
/* Steps until every send to this peer has completed. */
int session_flush(struct session *s, struct endpoint *to);
/* Ends a phase. A client says so once its sends are done; the server echoes. */
int session_finish(struct session *s);
/* Two ranks exchange CTRL_END, and begin a phase. Nothing may be in flight. */
int session_meet(struct session *s);

/* Records one of the workload's counters. Too many fail the trial. */
void session_count(struct session *s, const char *name, uint64_t value);
/* Plans a further connection, with so many messages in flight. */
struct endpoint_plan session_child_plan(struct session *s, size_t depth,
					bool own_cq);
/* Zeroes the counts of the phase; nothing may be in flight. */
void session_reset(struct session *s);

/*
 * These two wait on the control channel, and keep the fabric moving. In the
 * server's place, `sent` has what it has received from the first client.
 */
int session_gather_sent(struct session *s, uint64_t sent[MAX_RANKS]);
int session_barrier(struct session *s);
/* This barrier also sets *is_so on every rank if any rank had it set. */
int session_any(struct session *s, bool *is_so);

/*
 * If this rank has long been reading its queues in vain, writes how many
 * payloads it ever sent and received. Where all ranks do, a gap between
 * those counts tells a lost payload from a rank that is stuck or slow.
 */
void session_write_stall(const struct session *s, struct json *j);

/* A workload that polls in a loop of its own calls this after each miss. */
static inline int session_yield(struct session *s)
{
	return s->hand_over ? s->hand_over(s) : 0;
}

static inline uint64_t session_lane_sends(const struct session *s)
{
	return s->lane_count ? s->lanes->counts.sent : 0;
}

static inline uint64_t session_progress(const struct session *s)
{
	const struct endpoint_counts *counts = &s->endpoint.counts;

	/* What a sender receives may be credits, which are not payloads. */
	return counts->sent ? counts->sent
			    : max_u64(counts->received, s->delivered);
}

#endif
