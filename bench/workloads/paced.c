/*
 * A fixed offered rate, so that waits and versions compare at equal load.
 * Latency runs from when a message was due to its acknowledgement: a sender
 * that is held up cannot hide the delay by sending less.
 */
#include "workloads/stream.h"

#define FEWEST_IN_A_TURN 8

static uint64_t rate;

static uint64_t due_ns(const struct session *s, uint64_t message)
{
	return s->window.start_ns + message / rate * NS_PER_S +
	       message % rate * NS_PER_S / rate;
}

/* With nothing in flight, a wait that sleeps has only the timer to wake it. */
static int rest_until(struct session *s, uint64_t due)
{
	struct waiter *w = &s->waiter;

	if (w->ops->spins && w->ops->spins(w))
		return session_step_within(s, 0);
	sleep_until_ns(due);
	return 0;
}

/* A turn ends just as a message is due, or turns would raise the rate. */
static uint64_t end_of_phase(struct session *s)
{
	const struct window *w = &s->window;
	uint64_t messages;

	if (!s->options->takes_turns || !s->is_timed)
		return w->due_ns;
	messages = (uint64_t)((double)(w->due_ns - w->start_ns) * (double)rate /
			      NS_PER_S);
	s->needs_longer_phase = messages < FEWEST_IN_A_TURN;
	return s->needs_longer_phase ? w->due_ns : due_ns(s, messages);
}

/* A backlog starts anew with each turn, which would understate latency. */
static int finish(struct session *s, uint64_t end)
{
	s->needs_longer_phase |= due_ns(s, s->endpoint.counts.sent + 1) < end;
	return session_finish(s);
}

static int paced_client(struct session *s)
{
	const uint64_t end = end_of_phase(s);
	struct endpoint *e = &s->endpoint;

	for (;;) {
		uint64_t now = now_ns(), next = due_ns(s, e->counts.sent);
		uint64_t in_flight = e->counts.sent - e->counts.received;
		int ret;

		while (s->latency.count < e->counts.received)
			histogram_add(&s->latency,
				      now - due_ns(s, s->latency.count));
		session_check_time(s, now);
		if (endpoint_refill(e))
			return -1;
		if (now < end && next <= now &&
		    in_flight < s->options->in_flight)
			ret = session_send(s);
		else if (in_flight)
			ret = session_step(s);
		else if (now < end)
			ret = rest_until(s, min_u64(next, end));
		else
			return finish(s, end);
		if (ret)
			return -1;
	}
}

static int paced_server(struct session *s)
{
	return credit_server(s, 1);
}

static const struct option_spec options[] = {
	{
		.name = "rate",
		.kind = OPTION_COUNT,
		.value = &rate,
		.fallback = "10000",
		.help = "the messages to offer each second",
		.min = 1,
		.max = 100000000,
		.has_flag = true,
	},
	{0},
};

const struct workload_ops workload_paced = {
	.name = "paced",
	.summary = "--rate messages a second, each acknowledged",
	.transfer = &transfer_send,
	.uses = USES_IN_FLIGHT | USES_SEND_MODES,
	.options = options,
	.gives_credits = true,
	.speed = "latency_p50_us",
	.takes_turns = true,
	.goes_by_the_clock = true,
	.messages_in_turn = 3 * FEWEST_IN_A_TURN / 2,
	.leaves_endpoint_clean = true,
	.client = paced_client,
	.server = paced_server,
};
