/*
 * The syscalls counted by name; the rest are "other". The list is short because
 * on many kernels, closing each tracepoint waits tens of milliseconds for RCU.
 */
#ifndef TAP_SYSCALL_LIST_H
#define TAP_SYSCALL_LIST_H

#include <stdint.h>
#include <sys/syscall.h>

/* clang-format off */
#ifdef SYS_epoll_wait
#define LEGACY_SYSCALLS(X) X(epoll_wait) X(poll) X(select)
#else
#define LEGACY_SYSCALLS(X)
#endif

#define NAMED_SYSCALLS(X) LEGACY_SYSCALLS(X) \
	X(read) X(write) X(readv) X(writev) \
	X(sendto) X(sendmsg) X(recvfrom) X(recvmsg) \
	X(epoll_pwait) X(epoll_ctl) X(ppoll) X(pselect6) \
	X(futex) X(sched_yield) X(clock_nanosleep) \
	X(ioctl) X(fcntl) X(getsockopt) X(setsockopt) \
	X(mmap) X(munmap) X(madvise) X(close) \
	X(process_vm_readv) X(process_vm_writev) \
	X(getpid) X(getppid) X(gettid)

#define SYSCALL_INDEX(name) SYSCALL_##name,
enum named_syscall {
	NAMED_SYSCALLS(SYSCALL_INDEX)
	SYSCALL_OTHER,
	SYSCALL_KINDS,
};
/* clang-format on */

/* The tap exports uint64_t[SYSCALL_KINDS] under this name. */
#define TAP_SYSCALL_COUNTS "fabdiff_tap_syscalls"

#endif
