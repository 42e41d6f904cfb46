#include <strings.h>

#include "workloads/all.h"

/* clang-format off */
#define WORKLOADS(X) \
	X(stream) \
	X(pingpong) \
	X(paced) \
	X(idle) \
	X(tagged) \
	X(read) \
	X(write) \
	X(regmr) \
	X(overrun) \
	X(contend) \
	X(overlap) \
	X(fanin) \
	X(connect) \
	X(failover) \
	X(incast) \
	X(tagged_pingpong) \
	X(duplex) \
	X(unexpected) \
	X(reorder) \
	X(backlog) \
	X(alltoall) \
	X(churn) \
	X(av) \
	X(atomic) \
	X(counter) \
	X(multirecv) \
	X(iov) \
	X(scenario) \
	/* A new workload gets a line above this one. */
/* clang-format on */

#define DECLARE(name) extern const struct workload_ops workload_##name;
#define LIST(name) &workload_##name,

WORKLOADS(DECLARE)

const struct workload_ops *const workloads[] = {WORKLOADS(LIST) NULL};

const struct workload_ops *workload_find(const char *name)
{
	for (const struct workload_ops *const *ops = workloads; *ops; ops++)
		if (!strcasecmp((*ops)->name, name))
			return *ops;
	return NULL;
}
