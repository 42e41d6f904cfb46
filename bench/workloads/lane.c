#include <stdlib.h>

#include "support/outcome.h"
#include "workloads/lane.h"

int lanes_allocate(struct session *s, unsigned count)
{
	s->lanes = calloc(count, sizeof(*s->lanes));
	if (!s->lanes)
		return fail(-FI_ENOMEM, "the lanes");
	s->lane_count = count;
	return 0;
}

struct endpoint_plan lane_plan(struct session *s, size_t depth, uint64_t tag)
{
	struct endpoint_plan plan = session_child_plan(s, depth, false);

	plan.tag = tag;
	return plan;
}

int lane_open_empty(struct session *s, const struct transfer_ops *transfer,
		    size_t depth)
{
	struct endpoint_plan plan = lane_plan(s, depth, FIRST_LANE_TAG);

	plan.transfer = transfer;
	plan.receives = 0;
	if (lanes_allocate(s, 1) ||
	    endpoint_open_peer(s->lanes, &s->fabric, s->endpoint.peer,
			       s->options, &plan))
		return -1;
	endpoint_release_reserve(s->lanes);
	return 0;
}

int lane_send(struct session *s, struct endpoint *lane, uint64_t tag)
{
	lane->tag = tag;
	return session_send_to(s, lane);
}

/* A refill posts every spent receive, so all but one are set aside. */
int lane_receive(struct session *s, struct endpoint *lane, uint64_t tag)
{
	lane->tag = tag;
	for (;;) {
		struct operation *op = lane->spent_receives, *others;
		int ret;

		if (op) {
			others = op->next;
			op->next = NULL;
			ret = endpoint_refill(lane);
			if (ret || !lane->spent_receives) {
				lane->spent_receives = others;
				return ret;
			}
			op->next = others;
		}
		if (session_step_within(s, 0))
			return -1;
	}
}

int lane_await(struct session *s, const struct endpoint *lane,
	       uint64_t received)
{
	while (lane->counts.received < received)
		if (session_step(s))
			return -1;
	return 0;
}

int lane_flush(struct session *s, const struct endpoint *lane)
{
	while (lane->sends_pending)
		if (session_step(s))
			return -1;
	return 0;
}
