/*
 * The cost of registering memory: a "message" is one fi_mr_reg() and its
 * fi_close(). The buffer stays the same, so a registration cache shows.
 */
#include "workloads/workload.h"

static int regmr_client(struct session *s)
{
	const struct memory *memory = &s->endpoint.memory;

	for (uint64_t before = now_ns(); !s->window.over;) {
		uint64_t after;

		if (memory_cycle_spare(memory, &s->fabric, s->endpoint.size))
			return -1;
		after = now_ns();
		histogram_add(&s->latency, after - before);
		window_check(&s->window, after, ++s->delivered);
		before = after;
	}
	return session_finish(s);
}

const struct workload_ops workload_regmr = {
	.name = "regmr",
	.summary = "register and release a buffer of --size",
	.transfer = &transfer_send,
	.takes_turns = true,
	.client = regmr_client,
	.server = session_finish,
};
