#include "wait/wait.h"

static int epoll_block(struct waiter *w, int timeout_ms)
{
	/* Only fi_trywait() re-arms the descriptors; a read does not. */
	int ret = waiter_trywait(w);

	return ret ? ret : waiter_sleep_in_epoll(w, timeout_ms);
}

const struct wait_ops wait_epoll = {
	.name = "epoll",
	.summary = "fi_trywait, then epoll_wait",
	.wait_obj = FI_WAIT_FD,
	.block = epoll_block,
};
