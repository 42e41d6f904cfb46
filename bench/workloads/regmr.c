/*
 * The cost of registering memory: a "message" is one fi_mr_reg() and its
 * fi_close(). The buffer stays the same, so a registration cache shows,
 * unless there are more --buffers than the cache holds.
 */
#include "support/outcome.h"
#include "workloads/workload.h"

static int register_and_release(struct session *s)
{
	struct endpoint *e = &s->endpoint;
	const struct memory *m = &e->memory;
	struct fid_mr *mr;
	int ret;

	if (memory_register(m, &s->fabric,
			    m->spare + memory_offset(m, e->rotation.sent++),
			    e->size, &mr))
		return -1;
	ret = fi_close(&mr->fid);
	return ret ? fail(ret, "closing a memory region") : 0;
}

static int regmr_client(struct session *s)
{
	for (uint64_t before = now_ns(); !s->window.over;) {
		uint64_t after;

		if (register_and_release(s))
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
	.uses = USES_BUFFERS,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = regmr_client,
	.server = session_finish,
};
