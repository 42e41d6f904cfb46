/*
 * A lane is a child endpoint with tags of its own, on the session's rdm
 * endpoint. The session's tag is then left for credits and for ending a phase.
 */
#ifndef BENCH_LANE_H
#define BENCH_LANE_H

#include "core/session.h"

/* The tags below this are those of the ranks. */
#define FIRST_LANE_TAG MAX_RANKS

/* Makes room for s->lanes, which the session closes after its endpoint. */
int lanes_allocate(struct session *s, unsigned count);
/* Plans a lane that keeps `depth` receives posted, with one tag. */
struct endpoint_plan lane_plan(struct session *s, size_t depth, uint64_t tag);
/* Opens s->lanes[0] to the session's peer, with no receive posted. */
int lane_open_empty(struct session *s, const struct transfer_ops *transfer,
		    size_t depth);

/* These two post one operation, and make room for it if need be. */
int lane_send(struct session *s, struct endpoint *lane, uint64_t tag);
int lane_receive(struct session *s, struct endpoint *lane, uint64_t tag);
/* Steps until the lane has received so many messages in all. Posts nothing. */
int lane_await(struct session *s, const struct endpoint *lane,
	       uint64_t received);
/* Steps until the endpoint's sends have completed. Posts nothing. */
int lane_flush(struct session *s, const struct endpoint *lane);

#endif
