/* A stream whose messages are gathered from pieces, and scattered to them. */
#include "workloads/stream.h"

static uint64_t iovs;

static void iov_adjust(struct endpoint_plan *plan, const struct options *o)
{
	(void)o;
	plan->iovs = iovs;
}

static const struct option_spec options[] = {
	{
		.name = "iovs",
		.kind = OPTION_COUNT,
		.value = &iovs,
		.fallback = "2",
		.help = "the pieces of each message",
		.min = 1,
		.max = MAX_IOVS,
	},
	{0},
};

const struct workload_ops workload_iov = {
	.name = "iov",
	.summary = "as stream, with each message in --iovs pieces",
	.transfer = &transfer_vector,
	.uses = USES_IN_FLIGHT,
	.options = options,
	.gives_credits = true,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = stream_client,
	.server = stream_server,
	.adjust = iov_adjust,
};
