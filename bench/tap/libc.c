/*
 * Counts calls to libc's syscall wrappers, for users who may not use perf.
 * Every argument of these is an integer or a pointer, so one signature can
 * pass them all on; the assembler names keep that from clashing with libc's
 * declarations.
 */
#include <dlfcn.h>

#include "tap/syscall_list.h"

#define EXPORTED __attribute__((visibility("default")))

#ifndef SYS_epoll_wait
#define SYSCALL_epoll_wait SYSCALL_epoll_pwait
#define SYSCALL_poll SYSCALL_ppoll
#endif

typedef long libc_fn(long, ...);

EXPORTED uint64_t fabdiff_tap_syscalls[SYSCALL_KINDS];

static libc_fn *count_call(enum named_syscall index, libc_fn **next,
			   const char *symbol)
{
	libc_fn *function = __atomic_load_n(next, __ATOMIC_RELAXED);

	__atomic_fetch_add(&fabdiff_tap_syscalls[index], 1, __ATOMIC_RELAXED);
	if (!function) {
		function = (libc_fn *)dlsym(RTLD_NEXT, symbol);
		__atomic_store_n(next, function, __ATOMIC_RELAXED);
	}
	return function;
}

#define PARAMETERS long a, long b, long c, long d, long e, long f, long g

#define WRAP_INDEX(symbol, index)                                              \
	EXPORTED long tap_##symbol(PARAMETERS) __asm__(#symbol);               \
	long tap_##symbol(PARAMETERS)                                          \
	{                                                                      \
		static libc_fn *next;                                          \
		return count_call(index, &next, #symbol)(a, b, c, d, e, f, g); \
	}
#define WRAP_AS(symbol, name) WRAP_INDEX(symbol, SYSCALL_##name)
#define WRAP(name) WRAP_AS(name, name)

static enum named_syscall index_of(long number)
{
#define INDEX_CASE(name)                                                       \
	case SYS_##name:                                                       \
		return SYSCALL_##name;
	switch (number) {
		NAMED_SYSCALLS(INDEX_CASE)
	default:
		return SYSCALL_OTHER;
	}
}

WRAP_INDEX(syscall, index_of(a))

WRAP(read)
WRAP(write)
WRAP(readv)
WRAP(writev)
WRAP(sendto)
WRAP(sendmsg)
WRAP(recvfrom)
WRAP(recvmsg)
WRAP(epoll_wait)
WRAP(epoll_pwait)
WRAP(epoll_ctl)
WRAP(poll)
WRAP(ppoll)
WRAP(sched_yield)
WRAP(clock_nanosleep)
WRAP(ioctl)
WRAP(fcntl)
WRAP(getsockopt)
WRAP(setsockopt)
WRAP(close)
WRAP(madvise)
WRAP(process_vm_readv)
WRAP(process_vm_writev)
WRAP(getpid)
WRAP(getppid)
WRAP(gettid)

WRAP_AS(send, sendto)
WRAP_AS(recv, recvfrom)
WRAP_AS(eventfd_read, read)
WRAP_AS(eventfd_write, write)
WRAP_AS(fcntl64, fcntl)
WRAP_AS(select, pselect6)
WRAP_AS(pselect, pselect6)
WRAP_AS(nanosleep, clock_nanosleep)
WRAP_AS(usleep, clock_nanosleep)

/* _FORTIFY_SOURCE turns some of the calls into these. */
WRAP_AS(__read_chk, read)
WRAP_AS(__recv_chk, recvfrom)
WRAP_AS(__recvfrom_chk, recvfrom)
WRAP_AS(__poll_chk, poll)
WRAP_AS(__ppoll_chk, ppoll)
