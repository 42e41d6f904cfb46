#include <strings.h>

#include "core/outcome.h"
#include "workloads/workload.h"

const struct workload_ops *const workloads[] = {
	&workload_stream,  &workload_pingpong, &workload_paced,
	&workload_idle,	   &workload_tagged,   &workload_read,
	&workload_write,   &workload_regmr,    &workload_overrun,
	&workload_contend, &workload_overlap,  &workload_fanin,
	&workload_connect, &workload_failover, NULL,
};

const struct workload_ops *workload_find(const char *name)
{
	for (const struct workload_ops *const *ops = workloads; *ops; ops++)
		if (!strcasecmp((*ops)->name, name))
			return *ops;
	return NULL;
}

int workload_check(const struct workload_ops *workload, const struct options *o)
{
	if ((o->inject || o->selective) && !workload->has_send_modes)
		return bad_usage("--inject and --completion do not apply to %s",
				 workload->name);
	if (workload->needs_connections && o->raw)
		return unsupported(0,
				   "raw has one connection, and %s needs more",
				   workload->name);
	if (workload->needs_connections && o->endpoint != ENDPOINT_MSG)
		return unsupported(0, "%s needs msg endpoints", workload->name);
	return 0;
}

struct link_plan workload_plan(const struct workload_ops *workload,
			       const struct options *o)
{
	/* One more than the window, for the note that ends a phase. */
	struct link_plan plan = {
		.transfer = workload->transfer,
		.wait_obj = wait_find(o->wait)->wait_obj,
		.depth = o->window + 1,
		.receives = o->window + 1,
	};

	if (workload->adjust)
		workload->adjust(&plan, o);
	return plan;
}
