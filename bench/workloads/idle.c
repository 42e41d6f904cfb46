/*
 * Silence after traffic: what waiting costs when nothing comes. One round
 * trip ends the window, and shows how fast a peer answers after the silence.
 */
#include "support/util.h"
#include "workloads/workload.h"

static int idle_client(struct session *s)
{
	uint64_t before;

	while (!s->window.over)
		if (session_turn_in_window(s))
			return -1;
	before = now_ns();
	s->waiter.last = WAIT_NONE; /* the reply is not a lost wake-up */
	if (round_trip(s))
		return -1;
	histogram_add(&s->latency, (now_ns() - before) / 2);
	s->delivered = s->link.counts.received;
	return session_finish(s);
}

const struct workload_ops workload_idle = {
	.name = "idle",
	.summary = "silence after traffic, then one round trip",
	.transfer = TRANSFER_SEND,
	.client = idle_client,
	.server = echo_server,
	.warm_up = &workload_pingpong,
};
