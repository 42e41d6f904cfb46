#include "wait/wait.h"

static uint64_t spin_ns, spin_until_ns, completions_seen;

static const struct option_spec options[] = {
	{
		.name = "spin",
		.kind = OPTION_TIME,
		.value = &spin_ns,
		.fallback = "50us",
		.help = "how long to spin before sleeping",
	},
	{0},
};

/* The time to spin restarts with the first empty read after any work. */
static bool hybrid_spins(struct waiter *w)
{
	uint64_t now = now_ns();

	if (completions_seen != w->counts.completions) {
		completions_seen = w->counts.completions;
		spin_until_ns = now + spin_ns;
	}
	return now < spin_until_ns;
}

static int hybrid_block(struct waiter *w, int timeout_ms)
{
	int ret;

	if (hybrid_spins(w))
		return WAIT_NONE;
	ret = waiter_trywait(w);
	return ret ? ret : waiter_sleep_in_epoll(w, timeout_ms);
}

const struct wait_ops wait_hybrid = {
	.name = "hybrid",
	.goes_by_the_clock = true,
	.summary = "spin for --spin, then as epoll",
	.wait_obj = FI_WAIT_FD,
	.block = hybrid_block,
	.spins = hybrid_spins,
	.options = options,
};
