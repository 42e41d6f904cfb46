#include "wait/wait.h"

static int poll_block(struct waiter *w, int timeout_ms)
{
	int ret = waiter_trywait(w);

	if (ret)
		return ret;
	ret = poll(w->fds, w->fid_count, timeout_ms);
	if (ret > 0 && w->eq_mode == EQ_EPOLL)
		w->eq_is_due = w->fds[0].revents;
	return waiter_sleep_result(ret);
}

const struct wait_ops wait_poll = {
	.name = "poll",
	.summary = "fi_trywait, then poll",
	.wait_obj = FI_WAIT_FD,
	.block = poll_block,
};
