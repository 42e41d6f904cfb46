/* Atomic sums of --size / 8 words. The server only keeps its provider moving.
 */
#include "workloads/rma.h"

static uint64_t fetches;

static void atomic_adjust(struct endpoint_plan *plan, const struct options *o)
{
	(void)o;
	if (fetches)
		plan->transfer = &transfer_fetch_and_add;
}

static const struct option_spec options[] = {
	{
		.name = "fetch",
		.kind = OPTION_CHOICE,
		.value = &fetches,
		.fallback = "off",
		.help = "whether each sum returns the words as they were",
		.choices = option_off_on,
	},
	{0},
};

const struct workload_ops workload_atomic = {
	.name = "atomic",
	.summary = "64-bit atomic sums, --window in flight; see --fetch",
	.transfer = &transfer_add,
	.uses = USES_IN_FLIGHT,
	.options = options,
	.endpoints = PREFERS_RDM,
	.takes_turns = true,
	.leaves_endpoint_clean = true,
	.client = one_sided_client,
	.server = session_finish,
	.adjust = atomic_adjust,
};
