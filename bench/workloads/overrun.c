/*
 * A sender with no flow control, against a receiver that posts few buffers and
 * pauses now and then. On verbs, each message that finds no buffer is refused
 * with a receiver-not-ready NAK, and the sender waits out the RNR timer.
 *
 * Each rank ends the window by its own clock and the receiver does the
 * counting, since a sender's completions may only mean "buffered".
 */
#include "workloads/pingpong.h"

static uint64_t receives, pause_ns, pause_every;

static int overrun_client(struct session *s)
{
	struct endpoint *e = &s->endpoint;

	while (!s->window.over) {
		unsigned room =
			(unsigned)(s->options->in_flight - e->sends_pending);

		if (room && endpoint_post(e, room) < 0)
			return -1;
		if (e->sends_pending ? session_step_in_window(s)
				     : session_make_room(s))
			return -1;
	}
	return 0;
}

static int overrun_server(struct session *s)
{
	uint64_t next_pause = pause_every;
	struct endpoint *e = &s->endpoint;

	while (!s->window.over && !e->counts.ended) {
		if (pause_ns && e->counts.received >= next_pause) {
			sleep_until_ns(
				min_u64(now_ns() + pause_ns, s->window.due_ns));
			session_check_time(s, now_ns());
			next_pause = e->counts.received + pause_every;
		}
		if (endpoint_refill(e) || session_step_in_window(s))
			return -1;
	}
	s->delivered = e->counts.received;
	return 0;
}

/* Posts a receive for all that is in flight, so at most one stall remains. */
static int overrun_drain(struct session *s)
{
	endpoint_release_reserve(&s->endpoint);
	return session_finish(s);
}

static void overrun_adjust(struct endpoint_plan *plan, const struct options *o)
{
	(void)o;
	plan->depth = max_u64(plan->depth, receives);
	plan->receives = receives;
}

static const struct option_spec options[] = {
	{
		.name = "receives",
		.kind = OPTION_COUNT,
		.value = &receives,
		.fallback = "8",
		.help = "the receives that the server posts",
		.min = 1,
		.max = MAX_DEPTH,
	},
	{
		.name = "pause",
		.kind = OPTION_TIME,
		.value = &pause_ns,
		.fallback = "5ms",
		.help = "how long the server pauses",
	},
	{
		.name = "pause-every",
		.kind = OPTION_COUNT,
		.value = &pause_every,
		.fallback = "32",
		.help = "the messages between two pauses",
		.min = 1,
		.max = 1000000000,
	},
	{0},
};

const struct workload_ops workload_overrun = {
	.name = "overrun",
	.summary = "no flow control, few receives, and pauses",
	.transfer = &transfer_send,
	.uses = USES_IN_FLIGHT,
	.options = options,
	/* The window holds two stalls of the longest RNR timer, 655 ms. */
	.window_ms = 1400,
	.leaves_endpoint_clean = true,
	.client = overrun_client,
	.server = overrun_server,
	.drain = overrun_drain,
	.adjust = overrun_adjust,
	.warm_up = &workload_pingpong,
};
