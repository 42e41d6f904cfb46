/*
 * A sender with no flow control, against a receiver that posts few buffers and
 * pauses now and then. On verbs, each message that finds no buffer is refused
 * with a receiver-not-ready NAK, and the sender waits out the RNR timer.
 *
 * Each peer ends the window by its own clock and the receiver does the
 * counting, since a sender's completions may only mean "buffered".
 */
#include "support/util.h"
#include "workloads/workload.h"

static int overrun_client(struct session *s)
{
	struct link *l = &s->link;

	while (!s->window.over) {
		unsigned room =
			(unsigned)(s->options->window - l->sends_pending);

		if (room && link_post(l, room) < 0)
			return -1;
		if (l->sends_pending ? session_turn_in_window(s)
				     : session_make_room(s))
			return -1;
	}
	return 0;
}

static int overrun_server(struct session *s)
{
	const struct options *o = s->options;
	uint64_t next_pause = o->pause_every;
	struct link *l = &s->link;

	while (!s->window.over && !l->counts.ended) {
		if (o->pause_ns && l->counts.received >= next_pause) {
			sleep_until_ns(min_u64(now_ns() + o->pause_ns,
					       s->window.due_ns));
			session_check_time(s, now_ns());
			next_pause = l->counts.received + o->pause_every;
		}
		if (link_refill(l) || session_turn_in_window(s))
			return -1;
	}
	s->delivered = l->counts.received;
	return 0;
}

/* With a receive for all that is in flight, at most one stall remains. */
static int overrun_drain(struct session *s)
{
	link_release_reserve(&s->link);
	return session_finish(s);
}

static void overrun_adjust(struct link_plan *plan, const struct options *o)
{
	plan->depth = max_u64(plan->depth, o->receives);
	plan->receives = o->receives;
}

const struct workload_ops workload_overrun = {
	.name = "overrun",
	.summary = "no flow control, few receives, and pauses",
	.transfer = TRANSFER_SEND,
	.client = overrun_client,
	.server = overrun_server,
	.drain = overrun_drain,
	.adjust = overrun_adjust,
	.warm_up = &workload_pingpong,
};
