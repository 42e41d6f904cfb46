/*
 * RMA writes that complete to a counter and never to the CQ, as a put and a
 * flush do in MPI. The client posts --window of them and waits for them all:
 * in fi_cntr_wait() under a wait that sleeps, and else by fi_cntr_read().
 */
#include <inttypes.h>

#include "support/outcome.h"
#include "workloads/workload.h"

static int write_one(struct session *s)
{
	struct endpoint *e = &s->endpoint;
	struct iovec iov = {e->memory.tx, e->size};
	struct fi_rma_iov target = {e->target.rx, e->size, e->target.key};
	struct fi_msg_rma msg = {&iov, &e->memory.desc, 1, e->peer, &target,
				 1,    e->unsignalled,	0};
	ssize_t ret;

	/* Reading a counter moves the provider, as reading a CQ does. */
	while ((ret = fi_writemsg(e->ep, &msg, 0)) == -FI_EAGAIN) {
		fi_cntr_read(e->counter);
		if (session_yield(s))
			return -1;
	}
	e->counts.sent++;
	return ret ? fail(ret, "fi_writemsg") : 0;
}

static int await_count(struct session *s, uint64_t goal)
{
	struct fid_cntr *counter = s->endpoint.counter;
	int ret;

	if (s->plan.wait_obj != FI_WAIT_NONE) {
		if (s->hand_over)
			return unsupported(0, "in lockstep, fi_cntr_wait would "
					      "never return; use --wait spin");
		ret = fi_cntr_wait(counter, goal, -1);
		if (ret == -FI_ENOSYS)
			return unsupported(ret, "fi_cntr_wait");
		return ret ? fail(ret, "fi_cntr_wait") : 0;
	}
	while (fi_cntr_read(counter) < goal) {
		if (fi_cntr_readerr(counter))
			return fail(0, "a counted write failed");
		if (session_yield(s))
			return -1;
	}
	return 0;
}

static int counter_client(struct session *s)
{
	struct endpoint *e = &s->endpoint;
	const uint64_t before = fi_cntr_read(e->counter);
	uint64_t counted;

	while (!s->window.over) {
		for (uint64_t i = 0; i < s->options->in_flight; i++)
			if (write_one(s))
				return -1;
		if (await_count(s, before + e->counts.sent))
			return -1;
		session_check_time(s, now_ns());
	}
	counted = fi_cntr_read(e->counter) - before;
	if (counted != e->counts.sent)
		return fail(0,
			    "%" PRIu64 " writes raised the counter by %" PRIu64,
			    e->counts.sent, counted);
	s->delivered = counted;
	return session_finish(s);
}

static void counter_adjust(struct endpoint_plan *plan, const struct options *o)
{
	plan->counts_writes = !is_server(o);
}

const struct workload_ops workload_counter = {
	.name = "counter",
	.summary = "--window RMA writes, then a wait on their counter",
	.transfer = &transfer_write,
	.uses = USES_IN_FLIGHT,
	.endpoints = NEEDS_RDM,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = counter_client,
	.server = session_finish,
	.adjust = counter_adjust,
};
