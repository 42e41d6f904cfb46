/*
 * The provider does the waiting. Its sleeps cannot be seen from here, so each
 * return from fi_cq_sread() before the timeout counts as one wake-up.
 */
#include "support/outcome.h"
#include "wait/wait.h"

/* Providers round their timeouts, some of them down. */
#define TIMEOUT_SLACK_NS (10 * NS_PER_MS)

static uint64_t coarse_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static int sread_block(struct waiter *w, int timeout_ms)
{
	uint64_t due = coarse_ns() + (uint64_t)timeout_ms * NS_PER_MS;
	struct endpoint *e = w->endpoint;
	ssize_t ret =
		fi_cq_sread(e->cqs[0], e->entries, e->batch, NULL, timeout_ms);

	w->counts.cq_reads++;
	if (ret == -FI_ENOSYS)
		return unsupported(ret, "fi_cq_sread");
	if (compat_sread_was_empty(ret)) {
		w->counts.cq_empty_reads++;
		return coarse_ns() + TIMEOUT_SLACK_NS >= due ? WAIT_TIMED_OUT
							     : WAIT_WOKE;
	}
	if (endpoint_complete(e, e->cqs[0], ret) < 0)
		return -1;
	w->counts.completions += (uint64_t)ret;
	return WAIT_WOKE;
}

const struct wait_ops wait_sread = {
	.name = "sread",
	.summary = "fi_cq_sread",
	.wait_obj = FI_WAIT_UNSPEC,
	.block = sread_block,
	.single_cq = true,
	.goes_by_the_clock = true,
};
