/*
 * Both ranks send --window tagged messages at once, and wait for the other's.
 * There are no credits: this is the shape of osu_bibw and of IMB's biband.
 */
#include "workloads/workload.h"

static int exchange(struct session *s)
{
	struct endpoint *e = &s->endpoint;
	const uint64_t goal = e->counts.sent + s->options->in_flight;

	while (e->counts.sent < goal)
		if (endpoint_refill(e) ||
		    endpoint_post(e, (unsigned)(goal - e->counts.sent)) < 0 ||
		    (e->counts.sent < goal && session_make_room(s)))
			return -1;
	return session_await(s, goal) ? -1 : session_flush(s, e);
}

static int duplex_client(struct session *s)
{
	while (!s->window.over)
		if (exchange(s))
			return -1;
	s->delivered = s->endpoint.counts.received;
	return session_finish(s);
}

/* The first message of a round tells the server that there is one more. */
static int duplex_server(struct session *s)
{
	const struct endpoint_counts *counts = &s->endpoint.counts;

	while (!counts->ended)
		if (session_await(s, counts->sent + 1) ||
		    (!counts->ended && exchange(s)))
			return -1;
	s->delivered = counts->received;
	return session_finish(s);
}

const struct workload_ops workload_duplex = {
	.name = "duplex",
	.summary = "both ranks send --window tagged messages at once",
	.transfer = &transfer_tagged,
	.uses = USES_IN_FLIGHT | USES_DIRECTED,
	.endpoints = PREFERS_RDM,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = duplex_client,
	.server = duplex_server,
};
