#include "workloads/workload.h"
#include "support/outcome.h"

int workload_check(const struct workload_ops *workload, const struct options *o)
{
	bool needs_msg = workload->endpoints == NEEDS_MSG;
	bool needs_rdm = workload->endpoints == NEEDS_RDM;

	if ((o->inject || o->selective) && !(workload->uses & USES_SEND_MODES))
		return bad_usage("--inject and --completion do not apply to %s",
				 workload->name);
	if ((o->directed && !(workload->uses & USES_DIRECTED)) ||
	    (o->buffers > 1 && !(workload->uses & USES_BUFFERS)))
		return bad_usage("--directed or --buffers does not apply to %s",
				 workload->name);
	if (o->takes_turns && (!workload->takes_turns || !o->protocol))
		return bad_usage("--turns needs --protocol, and a workload "
				 "that takes turns");
	if (o->exact && (!workload->takes_turns || workload->goes_by_the_clock))
		return bad_usage("--exact does not apply to %s",
				 workload->name);
	if (o->raw &&
	    (needs_msg || needs_rdm || workload->endpoints == NEEDS_SEVERAL))
		return unsupported(0,
				   "raw has one connection, and %s needs more",
				   workload->name);
	if (o->endpoint_type == ENDPOINT_MSG ? needs_rdm : needs_msg)
		return unsupported(0, "%s needs %s endpoints", workload->name,
				   needs_rdm ? "rdm" : "msg");
	return 0;
}

struct endpoint_plan workload_plan(const struct workload_ops *workload,
				   const struct wait_ops *wait,
				   const struct options *o)
{
	/* The message that ends a phase takes one more entry. */
	struct endpoint_plan plan = {
		.transfer = workload->transfer,
		.wait_obj = wait->wait_obj,
		.depth = o->in_flight + 1,
		.receives = o->in_flight + 1,
		.takes_credits = workload->gives_credits && !is_server(o),
	};

	if (workload->adjust)
		workload->adjust(&plan, o);
	if (is_server(o) && (workload->uses & USES_RANKS)) {
		plan.clients = o->ranks - 1;
		plan.receives = 0;
	}
	return plan;
}
