/*
 * A common bug, kept so that users can recognise it: epoll with no
 * fi_trywait(). On verbs nothing then drains the descriptor, so it stays
 * readable and the loop spins in the kernel.
 */
#include "wait/wait.h"

const struct wait_ops wait_epoll_naive = {
	.name = "epoll-naive",
	.summary = "epoll_wait with no fi_trywait: a common bug",
	.wait_obj = FI_WAIT_FD,
	.block = waiter_sleep_in_epoll,
	.skips_trywait = true,
};
