/*
 * The client sends as fast as credits allow. The server has a receive posted
 * for every message in flight.
 */
#include "workloads/stream.h"

int stream_client(struct session *s)
{
	const uint64_t per_credit = messages_per_credit(s->options);
	const uint64_t in_flight = s->options->in_flight;
	struct endpoint *e = &s->endpoint;

	while (!s->window.over) {
		uint64_t room = e->counts.received * per_credit + in_flight -
				e->counts.sent;
		int posted = 0;

		if (e->spent_receives && endpoint_refill(e))
			return -1;
		if (room && (posted = endpoint_post(e, (unsigned)room)) < 0)
			return -1;
		if ((uint64_t)posted < room ? session_make_room(s)
					    : session_step(s))
			return -1;
	}
	return session_finish(s);
}

int credit_server(struct session *s, uint64_t credit_every)
{
	struct endpoint *e = &s->endpoint;
	uint64_t credited = 0;

	while (!e->counts.ended) {
		/* A credit promises a posted receive, so refill first. */
		if (e->spent_receives && endpoint_refill(e))
			return -1;
		if (e->counts.received - credited >= credit_every) {
			int posted = endpoint_post_ctrl(e, CTRL_CREDIT);

			if (posted > 0)
				credited += credit_every;
			else if (posted || session_make_room(s))
				return -1;
		} else if (session_step(s)) {
			return -1;
		}
	}
	s->delivered = e->counts.received;
	return session_finish(s);
}

int stream_server(struct session *s)
{
	return credit_server(s, messages_per_credit(s->options));
}

const struct workload_ops workload_stream = {
	.name = "stream",
	.summary = "one-way sends, --window in flight, with credits",
	.transfer = &transfer_send,
	.uses = USES_IN_FLIGHT | USES_SEND_MODES | USES_BUFFERS | USES_CQ_SIZE,
	.gives_credits = true,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = stream_client,
	.server = stream_server,
};
