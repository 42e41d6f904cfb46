/*
 * Silence after traffic: what waiting costs when nothing comes. One round
 * trip ends the window, and shows how fast a peer answers after the silence.
 */
#include "workloads/pingpong.h"

static int idle_client(struct session *s)
{
	uint64_t before;

	while (!s->window.over)
		if (session_step_in_window(s))
			return -1;
	before = now_ns();
	s->waiter.last = WAIT_NONE; /* the reply is not a lost wake-up */
	if (round_trip(s))
		return -1;
	histogram_add(&s->latency, (now_ns() - before) / 2);
	s->delivered = s->endpoint.counts.received;
	return session_finish(s);
}

const struct workload_ops workload_idle = {
	.name = "idle",
	.summary = "silence after traffic, then one round trip",
	.transfer = &transfer_send,
	.has_no_load = true,
	.gates = WORDS("cpu_cores", "empty_wakeups_per_s"),
	.window_ms = 200,
	.leaves_endpoint_clean = true,
	.client = idle_client,
	.server = echo_server,
	.warm_up = &workload_pingpong,
};
