/* A stream through fi_tsend() and fi_trecv(), all with one tag. */
#include "workloads/workload.h"

const struct workload_ops workload_tagged = {
	.name = "tagged",
	.summary = "as stream, with tagged messages",
	.transfer = TRANSFER_TAGGED,
	.has_send_modes = true,
	.client = stream_client,
	.server = stream_server,
};
