/* A stream through fi_tsend() and fi_trecv(), all with one tag. */
#include "workloads/stream.h"

const struct workload_ops workload_tagged = {
	.name = "tagged",
	.summary = "as stream, with tagged messages",
	.transfer = &transfer_tagged,
	.uses = USES_IN_FLIGHT | USES_SEND_MODES,
	.endpoints = PREFERS_RDM,
	.gives_credits = true,
	.takes_turns = true,
	.client = stream_client,
	.server = stream_server,
};
