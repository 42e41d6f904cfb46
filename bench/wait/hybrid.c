#include "support/util.h"
#include "wait/wait.h"

/* The time to spin restarts with the first empty read after any work. */
static bool hybrid_spins(struct waiter *w)
{
	uint64_t now = now_ns();

	if (w->completions_seen != w->counts.completions) {
		w->completions_seen = w->counts.completions;
		w->spin_until_ns = now + w->spin_ns;
	}
	return now < w->spin_until_ns;
}

static int hybrid_block(struct waiter *w, int timeout_ms)
{
	return hybrid_spins(w) ? WAIT_NONE : wait_epoll.block(w, timeout_ms);
}

const struct wait_ops wait_hybrid = {
	.name = "hybrid",
	.summary = "spin for --spin, then as epoll",
	.wait_obj = FI_WAIT_FD,
	.block = hybrid_block,
	.spins = hybrid_spins,
};
