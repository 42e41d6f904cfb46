/* A stream and a ping-pong through fi_tsend() and fi_trecv(), with one tag. */
#include "workloads/pingpong.h"
#include "workloads/stream.h"

const struct workload_ops workload_tagged = {
	.name = "tagged",
	.summary = "as stream, with tagged messages",
	.transfer = &transfer_tagged,
	.uses = USES_IN_FLIGHT | USES_SEND_MODES | USES_DIRECTED |
		USES_BUFFERS | USES_CQ_SIZE,
	.endpoints = PREFERS_RDM,
	.gives_credits = true,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = stream_client,
	.server = stream_server,
};

/* This is the shape of osu_latency and of IMB's PingPong. */
const struct workload_ops workload_tagged_pingpong = {
	.name = "tagged-pingpong",
	.summary = "as pingpong, with tagged messages",
	.transfer = &transfer_tagged,
	.uses = USES_SEND_MODES | USES_DIRECTED | USES_BUFFERS,
	.endpoints = PREFERS_RDM,
	.speed = "latency_p50_us",
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = pingpong_client,
	.server = echo_server,
};
