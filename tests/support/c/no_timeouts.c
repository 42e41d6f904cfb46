/*
 * Preloaded, this lets only an event end a long sleep. A lost wake-up is then a
 * hang, which a pause of the machine cannot feign.
 */
#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>

/* A shorter sleep ends with the test's window. */
#define LONG_MS 60

int epoll_wait(int set, struct epoll_event *events, int most, int timeout)
{
	__typeof__(epoll_wait) *real = dlsym(RTLD_NEXT, "epoll_wait");

	return real(set, events, most, timeout < LONG_MS ? timeout : -1);
}

int poll(struct pollfd *fds, nfds_t count, int timeout)
{
	__typeof__(poll) *real = dlsym(RTLD_NEXT, "poll");

	return real(fds, count, timeout < LONG_MS ? timeout : -1);
}
