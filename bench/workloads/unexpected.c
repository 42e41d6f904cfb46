/*
 * Messages that arrive before their receives. In each round the client sends
 * --depth messages, each with its own tag, and a marker on the session's tag.
 * The server answers with a credit once it has received them all.
 *
 * In `unexpected` the marker comes last, and the server then posts all the
 * receives. In `reorder` it comes first, and the server receives one message
 * at a time from the last tag back, as blocking MPI_Recv() calls would.
 */
#include "workloads/lane.h"
#include "workloads/workload.h"

static int send_every_tag(struct session *s)
{
	for (uint64_t i = 0; i < s->options->depth; i++)
		if (lane_send(s, s->lanes, FIRST_LANE_TAG + i))
			return -1;
	return 0;
}

static int send_rounds(struct session *s, bool marker_comes_first)
{
	for (uint64_t rounds = 1; !s->window.over; rounds++)
		if ((marker_comes_first && session_send(s)) ||
		    send_every_tag(s) ||
		    (!marker_comes_first && session_send(s)) ||
		    session_await(s, rounds))
			return -1;
	return lane_flush(s, s->lanes) ? -1 : session_finish(s);
}

static int receive_all_at_once(struct session *s)
{
	const uint64_t all = s->lanes->counts.received + s->options->depth;

	for (uint64_t i = 0; i < s->options->depth; i++)
		if (lane_receive(s, s->lanes, FIRST_LANE_TAG + i))
			return -1;
	return lane_await(s, s->lanes, all);
}

static int receive_in_reverse(struct session *s)
{
	for (uint64_t i = s->options->depth; i--;) {
		const uint64_t next = s->lanes->counts.received + 1;

		if (lane_receive(s, s->lanes, FIRST_LANE_TAG + i) ||
		    lane_await(s, s->lanes, next))
			return -1;
	}
	return 0;
}

/*
 * The marker has left a good payload where the lane's will land. The trial's
 * first round wipes that, so that it shows whether they are really delivered.
 */
static int receive_round(struct session *s, int (*receive)(struct session *s))
{
	const struct endpoint *lane = s->lanes;

	if (lane->counts.received)
		return receive(s);
	memset(lane->memory.rx, 0, lane->size);
	if (receive(s))
		return -1;
	/* A bad payload fails the trial, but the phase goes on to its end. */
	memory_check_payload(&lane->memory, lane->memory.rx, lane->size);
	return 0;
}

static int receive_rounds(struct session *s, int (*receive)(struct session *s))
{
	struct endpoint *e = &s->endpoint;

	for (uint64_t rounds = 1;; rounds++) {
		if (session_await(s, rounds))
			return -1;
		if (e->counts.ended)
			return session_finish(s);
		if (receive_round(s, receive) ||
		    session_send_ctrl(s, e, CTRL_CREDIT))
			return -1;
		s->delivered = e->counts.received + e->children_received;
	}
}

static int unexpected_client(struct session *s)
{
	return send_rounds(s, false);
}

static int unexpected_server(struct session *s)
{
	return receive_rounds(s, receive_all_at_once);
}

static int reorder_client(struct session *s)
{
	return send_rounds(s, true);
}

static int reorder_server(struct session *s)
{
	return receive_rounds(s, receive_in_reverse);
}

static int open_lane(struct session *s)
{
	s->leaves_messages_unmatched = true;
	return lane_open_empty(s, &transfer_tagged, s->options->depth);
}

static void make_room_for_lane(struct endpoint_plan *plan,
			       const struct options *o)
{
	plan->children_entries = o->depth;
	plan->early_sends = o->depth + 1; /* with the marker */
}

const struct workload_ops workload_unexpected = {
	.name = "unexpected",
	.summary = "--depth tagged messages arrive before their receives",
	.transfer = &transfer_tagged,
	.uses = USES_DEPTH | USES_DIRECTED,
	.endpoints = NEEDS_RDM,
	.gives_credits = true,
	.takes_turns = true,
	.messages_in_turn = 1,
	.leaves_endpoint_clean = true,
	.open = open_lane,
	.client = unexpected_client,
	.server = unexpected_server,
	.adjust = make_room_for_lane,
};

const struct workload_ops workload_reorder = {
	.name = "reorder",
	.summary = "--depth tagged messages, received in reverse order",
	.transfer = &transfer_tagged,
	.uses = USES_DEPTH | USES_DIRECTED,
	.endpoints = NEEDS_RDM,
	.gives_credits = true,
	.takes_turns = true,
	.messages_in_turn = 1,
	.leaves_endpoint_clean = true,
	.open = open_lane,
	.client = reorder_client,
	.server = reorder_server,
	.adjust = make_room_for_lane,
};
