/*
 * In each round every rank sends one message to every other, and waits for
 * theirs. Latency is that of a whole round. The first rank whose window is over
 * ends the phase on its lanes, and the others follow.
 */
#include "fabric/names.h"
#include "workloads/lane.h"
#include "workloads/workload.h"

/* A peer can be a round ahead, and then end the phase. */
#define LANE_DEPTH 3

static uint64_t inserts_late;
static struct name names[MAX_RANKS];

/* Lane i leads i + 1 ranks on, so that the ranks do not all start with one. */
static int open_lane(struct session *s, unsigned i)
{
	const unsigned own = s->control.rank;
	const unsigned other = (own + i + 1) % s->control.ranks;
	const uint64_t pair =
		min_u64(own, other) * MAX_RANKS + max_u64(own, other);
	struct endpoint_plan plan =
		lane_plan(s, LANE_DEPTH, FIRST_LANE_TAG + pair);
	fi_addr_t *address = &s->fabric.addresses[other];
	bool is_known = own == SERVER_RANK || other == SERVER_RANK;

	if (!is_known && name_insert(&s->fabric, &names[other], address))
		return -1;
	return endpoint_open_peer(&s->lanes[i], &s->fabric, *address,
				  s->options, &plan);
}

static int send_to_all(struct session *s)
{
	for (unsigned i = 0; i < s->lane_count; i++) {
		struct endpoint *lane = &s->lanes[i];

		if ((!lane->ep && open_lane(s, i)) || endpoint_refill(lane) ||
		    session_send_to(s, lane))
			return -1;
	}
	return 0;
}

/* Returns 1 if a peer has ended the phase. */
static int await_all(struct session *s, uint64_t rounds)
{
	bool has_ended = false;

	for (struct endpoint *e = s->lanes; e < s->lanes + s->lane_count; e++) {
		if (session_await_from(s, e, rounds))
			return -1;
		has_ended |= e->counts.ended;
	}
	s->delivered = s->endpoint.children_received;
	return has_ended;
}

static int end_lanes(struct session *s)
{
	struct endpoint *e, *end = s->lanes + s->lane_count;

	for (e = s->lanes; e < end; e++)
		if (endpoint_refill(e) || session_send_ctrl(s, e, CTRL_END))
			return -1;
	if (await_all(s, UINT64_MAX) < 0)
		return -1;
	for (e = s->lanes; e < end; e++) {
		if (session_flush(s, e) || endpoint_refill(e))
			return -1;
		endpoint_restart_counts(e);
	}
	return 0;
}

static int alltoall_rank(struct session *s)
{
	uint64_t rounds = 0, before = now_ns();
	int ret;

	do {
		uint64_t after;

		if (send_to_all(s) || (ret = await_all(s, ++rounds)) < 0)
			return -1;
		after = now_ns();
		if (!ret || rounds == 1)
			histogram_add(&s->latency, after - before);
		session_check_time(s, before = after);
	} while (!ret && !s->window.over);
	return end_lanes(s) ? -1 : session_finish(s);
}

static int alltoall_open(struct session *s)
{
	if (lanes_allocate(s, s->control.ranks - 1) ||
	    names_gather(&s->control, &s->endpoint.ep->fid, names))
		return -1;
	for (unsigned i = 0; !inserts_late && i < s->lane_count; i++)
		if (open_lane(s, i))
			return -1;
	return 0;
}

static void alltoall_adjust(struct endpoint_plan *plan, const struct options *o)
{
	plan->depth = plan->receives = 2;
	plan->lanes_depth = LANE_DEPTH * (o->ranks - 1);
	plan->children_entries = 2 * plan->lanes_depth;
}

static const struct option_spec options[] = {
	{
		.name = "insert",
		.kind = OPTION_CHOICE,
		.value = &inserts_late,
		.fallback = "early",
		.help = "late inserts a peer's address only just before the "
			"first send to it",
		.choices = WORDS([false] = "early", [true] = "late"),
	},
	{0},
};

const struct workload_ops workload_alltoall = {
	.name = "alltoall",
	.summary = "each of --ranks sends to every other, in rounds",
	.transfer = &transfer_tagged,
	.uses = USES_RANKS | USES_DIRECTED,
	.options = options,
	.endpoints = NEEDS_RDM,
	.window_ms = 200,
	.open = alltoall_open,
	.client = alltoall_rank,
	.server = alltoall_rank,
	.adjust = alltoall_adjust,
};
