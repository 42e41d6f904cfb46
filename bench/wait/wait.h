/* Ways to wait for completions. A new one is a file and a line in all.c. */
#ifndef BENCH_WAIT_H
#define BENCH_WAIT_H

#include <poll.h>

#include "fabric/completion.h"
#include "fabric/connect.h"

#define MAX_CONNECTIONS 1000
/* A waiter has room for a CQ for each connection, two more, and the EQ. */
#define WAITER_MAX_FIDS (MAX_CONNECTIONS + 3)

/* block() returns one of these, or -1 for a failure. */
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
	struct endpoint *endpoint;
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
	/* These queues have descriptors. A watched EQ is the first. */
	struct fid *fids[WAITER_MAX_FIDS];
	struct pollfd fds[WAITER_MAX_FIDS];
	unsigned fid_count;
	int epoll_fd;
};

struct wait_ops {
	const char *name;
	const char *summary;
	enum fi_wait_obj wait_obj;
	/* Required: called when every queue was read and found empty. */
	int (*block)(struct waiter *w, int timeout_ms);
	/* Optional: returns true while the wait would rather not sleep. */
	bool (*spins)(struct waiter *w);
	/* Optional: make and free w->state. */
	int (*open)(struct waiter *w);
	void (*close)(struct waiter *w);
	/* Optional: the wait's own options, each of which is an axis. */
	const struct option_spec *options;
	bool single_cq;	    /* the wait can watch only one CQ */
	bool has_threads;   /* the harness then gives the rank a second core */
	bool skips_trywait; /* raw then has no matching wait */
	/* It acts otherwise with a timeout of 0, so it cannot run in lockstep.
	 */
	bool goes_by_the_clock;
};

int waiter_open(struct waiter *w, struct fabric *f, struct endpoint *e,
		const struct wait_ops *ops, enum eq_mode eq_mode);
void waiter_close(struct waiter *w);
/* Adds a CQ that belongs to a child of the waiter's endpoint. */
int waiter_add_cq(struct waiter *w, struct fid_cq *cq);
void waiter_drop_last_cq(struct waiter *w);
/* Sets what to wake on for a lone plain socket, which may need POLLOUT too. */
int waiter_wake_on(struct waiter *w, short events);
/* The slow path of waiter_read(): several CQs, the EQ, or a sleep to judge. */
int waiter_read_all(struct waiter *w);
/* Counts a read that gave no entries. Returns as endpoint_complete() does. */
int waiter_found_none(struct waiter *w, struct fid_cq *cq, ssize_t result);
/* Waits after an empty read. Returns an enum wait_result, or -1. */
int waiter_block(struct waiter *w, int timeout_ms);
void wait_counts_add(struct wait_counts *sum, const struct wait_counts *more);
void wait_counts_write(const struct wait_counts *counts, struct json *j);

/* Waits are built from these. Each returns as block() does. */
int waiter_trywait(struct waiter *w);
int waiter_sleep_in_epoll(struct waiter *w, int timeout_ms);
int waiter_sleep_result(int ready);
bool waiter_always_spins(struct waiter *w);

/* Reads each queue once. Returns the number of completions, or -1. */
static ALWAYS_INLINE int waiter_read(struct waiter *w)
{
	struct endpoint *e = w->endpoint;
	ssize_t result;

	if (unlikely((w->cq_count - 1) | w->eq_mode | w->last))
		return waiter_read_all(w);
	result = fi_cq_read(w->cqs[0], e->entries, e->batch);
	w->counts.cq_reads++;
	if (result <= 0)
		return waiter_found_none(w, w->cqs[0], result);
	w->counts.completions += (uint64_t)result;
	endpoint_take_batch(e, (size_t)result);
	return (int)result;
}

#endif
