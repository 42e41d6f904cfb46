/*
 * Preloaded, this stands in for some functions of libc and adds no call of
 * its own, as a socket accelerator or a tracer might.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>

void *libc_malloc(size_t size) __asm__("__libc_malloc");

static __typeof__(send) *real_send;
static __typeof__(epoll_wait) *real_epoll_wait;
/* Counting after a call keeps this library's frames on the stack. */
static volatile long calls;

__attribute__((constructor)) static void find_libc(void)
{
	real_send = dlsym(RTLD_NEXT, "send");
	real_epoll_wait = dlsym(RTLD_NEXT, "epoll_wait");
}

static __attribute__((noinline)) ssize_t pass_on(int fd, const void *buffer,
						 size_t length, int flags)
{
	ssize_t sent = real_send(fd, buffer, length, flags);

	calls++;
	return sent;
}

ssize_t send(int fd, const void *buffer, size_t length, int flags)
{
	ssize_t sent = pass_on(fd, buffer, length, flags);

	calls++;
	return sent;
}

int epoll_wait(int fd, struct epoll_event *events, int most, int timeout_ms)
{
	int ready = real_epoll_wait(fd, events, most, timeout_ms);

	calls++;
	return ready;
}

void *malloc(size_t size)
{
	void *block = libc_malloc(size);

	calls++;
	return block;
}
