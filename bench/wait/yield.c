#include <sched.h>

#include "wait/wait.h"

static int yield_block(struct waiter *w, int timeout_ms)
{
	(void)w;
	(void)timeout_ms;
	sched_yield();
	return WAIT_NONE;
}

const struct wait_ops wait_yield = {
	.name = "yield",
	.summary = "sched_yield after each empty read",
	.wait_obj = FI_WAIT_NONE,
	.block = yield_block,
	.spins = waiter_always_spins,
};
