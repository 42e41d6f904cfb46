#include "wait/wait.h"

static int spin_block(struct waiter *w, int timeout_ms)
{
	(void)w;
	(void)timeout_ms;
	return WAIT_NONE;
}

const struct wait_ops wait_spin = {
	.name = "spin",
	.summary = "read the CQ again at once",
	.wait_obj = FI_WAIT_NONE,
	.block = spin_block,
	.spins = waiter_always_spins,
};
