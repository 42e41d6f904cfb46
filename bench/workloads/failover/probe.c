#include "workloads/failover/probe.h"
#include "fabric/names.h"
#include "ops/ops.h"
#include "support/outcome.h"
#include "workloads/lane.h"

/* The victim reads its queue once a millisecond. */
#define PROBE_INTERVAL_NS NS_PER_MS

/* A context has a buffer while its probe is on its way. */
static void take_probe(struct endpoint *lane,
		       const struct fi_cq_msg_entry *entry)
{
	(void)lane;
	((struct operation *)entry->op_context)->buffer = NULL;
}

int prober_open(struct prober *p, struct session *s)
{
	if (lane_open_empty(s, &transfer_send, 1))
		return -1;
	s->lanes->take = take_probe;
	for (size_t i = 0; i < MAX_VICTIMS; i++)
		p->contexts[i].owner = s->lanes;
	return 0;
}

int prober_step(struct prober *p, struct session *s)
{
	struct operation *op = &p->contexts[p->victims - 1];
	const struct endpoint *lane = s->lanes;
	ssize_t ret;

	if (!op->buffer && now_ns() - p->sent_ns >= PROBE_INTERVAL_NS) {
		ret = fi_send(lane->ep, lane->memory.tx, lane->size,
			      lane->memory.desc, lane->peer, op);
		p->was_refused = ret && ret != -FI_EAGAIN;
		if (!ret) {
			op->buffer = lane->memory.tx;
			p->sent_ns = now_ns();
		}
	}
	return session_step_within(s, 1);
}

int prober_meet(struct prober *p, struct session *s, uint64_t *took_ns)
{
	const struct operation *op = &p->contexts[p->victims++];
	uint64_t start;

	if (connection_meet(&s->fabric, s->lanes, &s->control, true))
		return -1;
	start = now_ns();
	for (p->sent_ns = 0; !p->sent_ns || op->buffer;) {
		if (prober_step(p, s))
			return -1;
		if (p->was_refused)
			return fail_as(FAILURE_CONNECTION, 0,
				       "fi_send refused a new peer");
	}
	*took_ns = now_ns() - start;
	return 0;
}

/* fi_av(3) leaves open what becomes of an operation to a removed address. */
int prober_forget(const struct prober *p, struct session *s, bool has_failed)
{
	if (p->contexts[p->victims - 1].buffer && !has_failed)
		return 0;
	return name_remove(&s->fabric, s->lanes->peer);
}
