/* Ways to wait for completions. A new one is a file here and a line in waits[].
 */
#ifndef BENCH_WAIT_H
#define BENCH_WAIT_H

#include <poll.h>

#include "fabric/completion.h"
#include "fabric/connect.h"

/* A CQ for each of fanin's connections, the session's two, and the EQ. */
#define WAITER_MAX_FIDS 1003

/* What block() did; it returns -1 for a failure. */
enum wait_result {
	WAIT_NONE, /* came straight back */
	WAIT_REFUSED,
	WAIT_WOKE,
	WAIT_TIMED_OUT,
};

struct wait_counts {
	uint64_t cq_reads, cq_empty_reads;
	uint64_t eq_reads;
	uint64_t completions;
	uint64_t wakeups, empty_wakeups;
	uint64_t trywait_refusals;
	uint64_t timeouts, lost_wakeups;
};

struct waiter {
	const struct wait_ops *ops;
	struct fabric *fabric;
	struct link *link;
	struct wait_counts counts;
	enum wait_result last;
	enum eq_mode eq_mode;
	bool eq_is_due;

	/* Optional: takes EQ events, which otherwise fail the trial. */
	int (*on_event)(void *context, const struct cm_event *event);
	void *event_context;
	void *state; /* the strategy's own */

	unsigned cq_count;
	struct fid_cq *cqs[WAITER_MAX_FIDS];
	/* The queues that have descriptors. The EQ, if watched, is the first.
	 */
	struct fid *fids[WAITER_MAX_FIDS];
	struct pollfd fds[WAITER_MAX_FIDS];
	unsigned fid_count;
	int epoll_fd;

	/* For waits that spin before they sleep. */
	uint64_t spin_ns, spin_until_ns, completions_seen;
};

struct wait_ops {
	const char *name;
	const char *summary;
	enum fi_wait_obj wait_obj;
	/* Required: called when every queue was read and found empty. */
	int (*block)(struct waiter *w, int timeout_ms);
	/* Optional: true while it would rather spin than sleep. Default: never.
	 */
	bool (*spins)(struct waiter *w);
	/* Optional: make and free w->state. */
	int (*open)(struct waiter *w);
	void (*close)(struct waiter *w);
	/* Set if it can watch only one CQ. */
	bool single_cq;
};

extern const struct wait_ops *const waits[];
const struct wait_ops *wait_find(const char *name);

int waiter_open(struct waiter *w, struct fabric *f, struct link *l,
		const struct options *o);
void waiter_close(struct waiter *w);
/* For a CQ that belongs to a child of the waiter's link. */
int waiter_add_cq(struct waiter *w, struct fid_cq *cq);
void waiter_drop_last_cq(struct waiter *w);
/* For a lone descriptor that is a plain socket, which may await room too. */
int waiter_wake_on(struct waiter *w, short events);
/* The whole of waiter_read(), for when there is more to it than one CQ. */
int waiter_read_all(struct waiter *w);
/* Counts a read that gave no entries. Returns as link_complete() does. */
int waiter_found_none(struct waiter *w, struct fid_cq *cq, ssize_t result);
/* Waits after an empty read. Returns an enum wait_result, or -1. */
int waiter_block(struct waiter *w, int timeout_ms);
void wait_counts_write(const struct wait_counts *counts, struct json *j);

/* Building blocks for the strategies; each returns as block() does. */
int waiter_trywait(struct waiter *w);
int waiter_sleep_in_epoll(struct waiter *w, int timeout_ms);
int waiter_sleep_result(int ready);
bool waiter_always_spins(struct waiter *w);

/* Reads each queue once. Returns the number of completions, or -1. */
static ALWAYS_INLINE int waiter_read(struct waiter *w)
{
	struct link *l = w->link;
	ssize_t result;

	if (unlikely((w->cq_count - 1) | w->eq_mode | w->last))
		return waiter_read_all(w);
	result = fi_cq_read(w->cqs[0], l->entries, l->batch);
	w->counts.cq_reads++;
	if (result <= 0)
		return waiter_found_none(w, w->cqs[0], result);
	w->counts.completions += (uint64_t)result;
	link_take_batch(l, (size_t)result);
	return (int)result;
}

extern const struct wait_ops wait_spin, wait_yield, wait_epoll, wait_poll,
	wait_sread, wait_hybrid, wait_epoll_naive, wait_notify;

#endif
