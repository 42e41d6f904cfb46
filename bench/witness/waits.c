#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "witness/hooks.h"
#include "witness/waits.h"

#define MOST_DESCRIPTORS 65536

#define NEXT(function)                                                         \
	({                                                                     \
		static void *next;                                             \
		if (!next)                                                     \
			next = dlsym(RTLD_NEXT, #function);                    \
		(__typeof__(function) *)next;                                  \
	})

/* These are the CQs' descriptors, and the program's epoll sets that hold one.
 */
static bool leads_to_cq[MOST_DESCRIPTORS];
static PER_THREAD bool is_armed, woke_for_nothing;

static bool *mark_of(int fd)
{
	static bool none;

	none = false;
	return fd >= 0 && fd < MOST_DESCRIPTORS ? &leads_to_cq[fd] : &none;
}

static long on_trywait(struct hook *hook, const union word *a)
{
	int ret = (int)hook_call_real(hook, a);

	if (depth_in_libfabric)
		return ret;
	is_armed = true;
	if (ret)
		COUNT(trywait_refusals);
	return ret;
}

static long on_read(struct hook *hook, const union word *a)
{
	long ret = hook_call_real(hook, a);

	if (depth_in_libfabric)
		return ret;
	COUNT(cq_reads);
	if (ret > 0) {
		woke_for_nothing = false;
		record_traffic();
	} else {
		COUNT(cq_empty_reads);
	}
	return ret;
}

static long on_sread(struct hook *hook, const union word *a)
{
	if (!depth_in_libfabric)
		COUNT(sreads);
	return on_read(hook, a);
}

static long on_control(struct hook *hook, const union word *a)
{
	const struct fid *fid = a[0].pointer;
	int ret = (int)hook_call_real(hook, a);

	if (!ret && !depth_in_libfabric && fid->fclass == FI_CLASS_CQ &&
	    (int)a[1].number == FI_GETWAIT)
		*mark_of(*(int *)a[2].pointer) = true;
	return ret;
}

void waits_watch_fabric(struct fid_fabric *fabric)
{
	static const struct call calls[] = {
		CALL(fid_fabric, ops, trywait, on_trywait, NULL),
	};

	HOOKS_INSTALL(fabric, calls);
}

void waits_watch_cq(struct fid_cq *cq)
{
	static const struct call calls[] = {
		CALL(fid_cq, ops, read, on_read, NULL),
		CALL(fid_cq, ops, readfrom, on_read, NULL),
		CALL(fid_cq, ops, sread, on_sread, NULL),
		CALL(fid_cq, ops, sreadfrom, on_sread, NULL),
		CALL(fid, ops, control, on_control, NULL),
	};

	HOOKS_INSTALL(cq, calls);
}

static int count_sleep(uint64_t *sleeps, int ready)
{
	__atomic_add_fetch(sleeps, 1, __ATOMIC_RELAXED);
	if (!is_armed)
		COUNT(unarmed_sleeps);
	if (woke_for_nothing)
		COUNT(empty_wakeups);
	if (ready > 0)
		COUNT(wakeups);
	is_armed = false;
	woke_for_nothing = ready > 0;
	return ready;
}

static bool may_be_a_sleep(int timeout)
{
	return is_counting && timeout && !depth_in_libfabric;
}

EXPORTED int epoll_ctl(int set, int op, int fd, struct epoll_event *event)
{
	if (is_counting && !depth_in_libfabric && *mark_of(fd))
		*mark_of(set) = true;
	return NEXT(epoll_ctl)(set, op, fd, event);
}

EXPORTED int epoll_wait(int set, struct epoll_event *events, int most,
			int timeout)
{
	if (!may_be_a_sleep(timeout) || !*mark_of(set))
		return NEXT(epoll_wait)(set, events, most, timeout);
	return count_sleep(&seen.counts.epoll_sleeps,
			   NEXT(epoll_wait)(set, events, most, timeout));
}

EXPORTED int epoll_pwait(int set, struct epoll_event *events, int most,
			 int timeout, const sigset_t *mask)
{
	if (!may_be_a_sleep(timeout) || !*mark_of(set))
		return NEXT(epoll_pwait)(set, events, most, timeout, mask);
	return count_sleep(&seen.counts.epoll_sleeps,
			   NEXT(epoll_pwait)(set, events, most, timeout, mask));
}

/* libc declares that poll() only writes its array, which misleads GCC. */
EXPORTED int watched_poll(struct pollfd *fds, nfds_t count,
			  int timeout) __asm__("poll");

int watched_poll(struct pollfd *fds, nfds_t count, int timeout)
{
	for (nfds_t i = 0; may_be_a_sleep(timeout) && i < count; i++)
		if (*mark_of(fds[i].fd))
			return count_sleep(&seen.counts.poll_sleeps,
					   NEXT(poll)(fds, count, timeout));
	return NEXT(poll)(fds, count, timeout);
}

EXPORTED int listen(int fd, int backlog)
{
	int ret = NEXT(listen)(fd, backlog);

	if (!ret)
		record_readiness();
	return ret;
}
