/*
 * A tagged ping-pong past a queue that never drains. The server has --depth
 * receives that nothing matches, or as many messages that nothing receives.
 */
#include "workloads/lane.h"
#include "workloads/pingpong.h"

/*
 * Receives that were posted before the backlog would match ahead of it, so the
 * ping-pong has no more than it needs.
 */
#define OWN_RECEIVES 2

static uint64_t has_messages;

static int backlog_open(struct session *s)
{
	const struct options *o = s->options;
	int (*post)(struct session *, struct endpoint *, uint64_t) =
		has_messages ? lane_send : lane_receive;

	s->leaves_messages_unmatched = has_messages;
	if (is_server(o) == has_messages)
		return 0;
	if (lane_open_empty(s, &transfer_tagged, o->depth))
		return -1;
	for (uint64_t i = 0; i < o->depth; i++)
		if (post(s, s->lanes, FIRST_LANE_TAG + i))
			return -1;
	return 0;
}

static void backlog_adjust(struct endpoint_plan *plan, const struct options *o)
{
	plan->depth = plan->receives = OWN_RECEIVES;
	plan->children_entries = o->depth;
	plan->lanes_depth = o->depth;
}

static const struct option_spec options[] = {
	{
		.name = "unmatched",
		.kind = OPTION_CHOICE,
		.value = &has_messages,
		.fallback = "receives",
		.help = "what stands in the server's queue",
		.choices = WORDS([false] = "receives", [true] = "messages"),
	},
	{0},
};

const struct workload_ops workload_backlog = {
	.name = "backlog",
	.summary = "a tagged ping-pong past --depth unmatched entries",
	.transfer = &transfer_tagged,
	.uses = USES_DEPTH | USES_DIRECTED,
	.options = options,
	.endpoints = NEEDS_RDM,
	.speed = "latency_p50_us",
	.takes_turns = true,
	.open = backlog_open,
	.client = pingpong_client,
	.server = echo_server,
	.adjust = backlog_adjust,
};
