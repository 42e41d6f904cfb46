/* One message at a time, echoed. Latency is half of each round trip. */
#include "workloads/pingpong.h"

int round_trip(struct session *s)
{
	return session_send(s) ? -1 : session_await(s, s->endpoint.counts.sent);
}

/*
 * The clock is read just after each send, while the message is on its way.
 * From one reading to the next is still a whole round trip; only the first
 * has a send more, and the last one less.
 */
int pingpong_client(struct session *s)
{
	uint64_t before;

	/* A turn's first exchange waits for the server to start, as few others
	 * do. */
	if (s->options->takes_turns && s->is_timed && round_trip(s))
		return -1;
	before = now_ns();
	if (session_send(s))
		return -1;
	for (bool is_last = false; !is_last;) {
		uint64_t after;

		if (session_await(s, s->endpoint.counts.sent))
			return -1;
		is_last = s->window.over;
		if (!is_last && session_send(s))
			return -1;
		after = now_ns();
		histogram_add(&s->latency, (after - before) / 2);
		before = after;
	}
	s->delivered = s->endpoint.counts.received;
	return session_finish(s);
}

int echo_server(struct session *s)
{
	struct endpoint *e = &s->endpoint;

	for (;;) {
		if (session_await(s, e->counts.sent + 1))
			return -1;
		if (e->counts.ended)
			break;
		if (session_send(s))
			return -1;
	}
	s->delivered = e->counts.received;
	return session_finish(s);
}

const struct workload_ops workload_pingpong = {
	.name = "pingpong",
	.summary = "one message at a time, echoed",
	.transfer = &transfer_send,
	.uses = USES_SEND_MODES | USES_BUFFERS,
	.speed = "latency_p50_us",
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = pingpong_client,
	.server = echo_server,
};
