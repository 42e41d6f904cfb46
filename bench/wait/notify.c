/*
 * A helper thread sleeps on the descriptors and wakes the event loop through
 * an eventfd, as asynchronous runtimes do. It makes no libfabric call.
 */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "support/outcome.h"
#include "wait/wait.h"

struct helper {
	pthread_t thread;
	int epoll_fd, event_fd, quit_fd;
};

static void *relay(void *state)
{
	const struct helper *h = state;
	struct epoll_event event = {0};

	while (event.data.fd != h->quit_fd)
		if (epoll_wait(h->epoll_fd, &event, 1, -1) == 1)
			eventfd_write(h->event_fd, 1);
	return NULL;
}

static int watch(const struct helper *h, int operation, int fd, uint32_t events)
{
	struct epoll_event event = {.events = events | EPOLLONESHOT,
				    .data.fd = fd};

	return epoll_ctl(h->epoll_fd, operation, fd, &event)
		       ? fail(-errno, "epoll_ctl")
		       : 0;
}

static int notify_open(struct waiter *w)
{
	struct helper *h = calloc(1, sizeof(*h));
	int ret;

	if (!h)
		return fail(-FI_ENOMEM, "the helper");
	h->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	h->event_fd = eventfd(0, EFD_CLOEXEC);
	h->quit_fd = eventfd(0, EFD_CLOEXEC);
	if (watch(h, EPOLL_CTL_ADD, h->quit_fd, EPOLLIN) ||
	    watch(h, EPOLL_CTL_ADD, w->epoll_fd, 0))
		ret = EINVAL;
	else
		ret = pthread_create(&h->thread, NULL, relay, h);
	if (ret) {
		free(h);
		return fail(-ret, "starting the helper");
	}
	w->state = h;
	return 0;
}

static int notify_block(struct waiter *w, int timeout_ms)
{
	const struct helper *h = w->state;
	struct pollfd signalled = {.fd = h->event_fd, .events = POLLIN};
	int ret = waiter_trywait(w);
	eventfd_t count;

	if (ret || watch(h, EPOLL_CTL_MOD, w->epoll_fd, EPOLLIN))
		return ret ? ret : -1;
	ret = poll(&signalled, 1, timeout_ms);
	if (ret > 0) {
		eventfd_read(h->event_fd, &count);
		/* The eventfd does not say which queue it was. */
		w->eq_is_due |= w->eq_mode == EQ_EPOLL;
	}
	return waiter_sleep_result(ret);
}

static void notify_close(struct waiter *w)
{
	struct helper *h = w->state;

	eventfd_write(h->quit_fd, 1);
	pthread_join(h->thread, NULL);
	close(h->epoll_fd);
	close(h->event_fd);
	close(h->quit_fd);
	free(h);
}

const struct wait_ops wait_notify = {
	.name = "notify",
	.summary = "a helper thread sleeps, and signals an eventfd",
	.wait_obj = FI_WAIT_FD,
	.open = notify_open,
	.close = notify_close,
	.block = notify_block,
	.has_threads = true,
};
