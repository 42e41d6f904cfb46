#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "support/outcome.h"
#include "wait/wait.h"

#define EVENTS_AT_ONCE 16

static int watch(struct waiter *w, struct fid *fid, const char *queue)
{
	struct epoll_event event = {.events = EPOLLIN, .data.ptr = fid};
	int fd = -1;
	int ret = fi_control(fid, FI_GETWAIT, &fd);

	if (ret || fd < 0)
		return unsupported(
			ret, "the provider gives no descriptor for its %s",
			queue);
	ret = epoll_ctl(w->epoll_fd, EPOLL_CTL_ADD, fd, &event) ? errno : 0;
	if (ret == EINVAL && w->fid_count)
		return unsupported(
			0,
			"the kernel allows only %u of this provider's nested "
			"descriptors in one epoll set",
			w->fid_count);
	if (ret && ret != EEXIST)
		return fail(-ret, "epoll_ctl on the %s's descriptor", queue);
	w->fids[w->fid_count] = fid;
	w->fds[w->fid_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
	return 0;
}

int waiter_open(struct waiter *w, struct fabric *f, struct endpoint *e,
		const struct wait_ops *ops, enum eq_mode eq_mode)
{
	*w = (struct waiter){
		.ops = ops,
		.fabric = f,
		.endpoint = e,
		.eq_mode = eq_mode,
		.epoll_fd = epoll_create1(EPOLL_CLOEXEC),
	};
	if (w->epoll_fd < 0)
		return fail(-errno, "epoll_create1");
	if (w->eq_mode == EQ_EPOLL && watch(w, &f->eq->fid, "EQ"))
		return -1;
	for (unsigned i = 0; i < e->cq_count; i++)
		if (waiter_add_cq(w, e->cqs[i]))
			return -1;
	return w->ops->open ? w->ops->open(w) : 0;
}

int waiter_add_cq(struct waiter *w, struct fid_cq *cq)
{
	if (w->ops->single_cq && w->cq_count)
		return unsupported(0, "the wait %s can watch only one CQ",
				   w->ops->name);
	if (w->cq_count == WAITER_MAX_FIDS - 1)
		return fail(0, "too many CQs; raise WAITER_MAX_FIDS");
	w->cqs[w->cq_count++] = cq;
	return w->ops->wait_obj == FI_WAIT_FD ? watch(w, &cq->fid, "CQ") : 0;
}

void waiter_drop_last_cq(struct waiter *w)
{
	w->cq_count--;
	if (w->ops->wait_obj == FI_WAIT_FD)
		epoll_ctl(w->epoll_fd, EPOLL_CTL_DEL, w->fds[--w->fid_count].fd,
			  NULL);
}

int waiter_wake_on(struct waiter *w, short events)
{
	/* poll() and epoll give these flags the same values. */
	struct epoll_event event = {(uint32_t)events, {.ptr = w->fids[0]}};

	if (w->fds[0].events == events)
		return 0;
	w->fds[0].events = events;
	return epoll_ctl(w->epoll_fd, EPOLL_CTL_MOD, w->fds[0].fd, &event)
		       ? -errno
		       : 0;
}

void waiter_close(struct waiter *w)
{
	if (w->state)
		w->ops->close(w);
	if (w->ops && w->epoll_fd >= 0)
		close(w->epoll_fd);
}

int waiter_found_none(struct waiter *w, struct fid_cq *cq, ssize_t result)
{
	if (result && result != -FI_EAGAIN)
		return endpoint_complete(w->endpoint, cq, result);
	w->counts.cq_empty_reads++;
	return 0;
}

static int read_cq(struct waiter *w, struct fid_cq *cq)
{
	struct endpoint *e = w->endpoint;
	ssize_t result = fi_cq_read(cq, e->entries, e->batch);

	w->counts.cq_reads++;
	if (result <= 0)
		return waiter_found_none(w, cq, result);
	w->counts.completions += (uint64_t)result;
	return endpoint_complete(e, cq, result);
}

/* A sleep is judged by the read that follows it. */
static void judge_last_sleep(struct waiter *w, int found)
{
	if (w->last == WAIT_WOKE && !found)
		w->counts.empty_wakeups++;
	else if (w->last == WAIT_TIMED_OUT && found)
		w->counts.lost_wakeups++;
	w->last = WAIT_NONE;
}

/* An EQ event counts as work, so the caller acts on it before it sleeps. */
static int read_eq(struct waiter *w, int found)
{
	struct cm_event event;
	int ret = connection_next_event(w->fabric, &event);

	w->counts.eq_reads++;
	w->eq_is_due = ret > 0;
	if (ret <= 0)
		return ret ? ret : found;
	if (!w->on_event)
		return connection_refuse_event(&event);
	return w->on_event(w->event_context, &event) ? -1 : found + 1;
}

int waiter_read_all(struct waiter *w)
{
	int found = 0;

	for (unsigned i = 0; i < w->cq_count; i++) {
		int ret = read_cq(w, w->cqs[i]);

		if (ret < 0)
			return ret;
		found += ret;
	}
	/* If no CQ had work, it was the EQ that fi_trywait() objected to. */
	if (w->last == WAIT_REFUSED && !found && w->eq_mode == EQ_EPOLL)
		w->eq_is_due = true;
	if (w->eq_mode == EQ_SPIN || w->eq_is_due)
		found = read_eq(w, found);
	if (w->last != WAIT_NONE)
		judge_last_sleep(w, found);
	return found;
}

/* A wait with no epoll set of its own polls the EQ's descriptor as it goes. */
static int poll_eq(struct waiter *w)
{
	int ret = waiter_trywait(w);

	if (ret == WAIT_REFUSED)
		w->eq_is_due = true;
	return ret ? ret : waiter_sleep_in_epoll(w, 0);
}

int waiter_block(struct waiter *w, int timeout_ms)
{
	uint64_t completions = w->counts.completions;
	int result;

	if (w->eq_mode == EQ_EPOLL && w->ops->wait_obj != FI_WAIT_FD &&
	    poll_eq(w) < 0)
		return -1;
	result = w->ops->block(w, timeout_ms);
	if (result <= WAIT_NONE)
		return result;
	if (result == WAIT_TIMED_OUT && !timeout_ms)
		return WAIT_NONE;
	w->counts.wakeups += result == WAIT_WOKE;
	w->counts.timeouts += result == WAIT_TIMED_OUT;
	/* A wait that collects completions itself leaves nothing to judge. */
	if (w->counts.completions == completions)
		w->last = (enum wait_result)result;
	return result;
}

int waiter_trywait(struct waiter *w)
{
	int ret = fi_trywait(w->fabric->fabric, w->fids, (int)w->fid_count);

	if (ret == -FI_EAGAIN) {
		w->counts.trywait_refusals++;
		return WAIT_REFUSED;
	}
	if (ret == -FI_ENOSYS)
		return unsupported(ret, "fi_trywait");
	return ret ? fail(ret, "fi_trywait") : WAIT_NONE;
}

int waiter_sleep_result(int ready)
{
	if (ready < 0)
		return errno == EINTR
			       ? WAIT_NONE
			       : fail(-errno, "waiting on the descriptors");
	return ready ? WAIT_WOKE : WAIT_TIMED_OUT;
}

int waiter_sleep_in_epoll(struct waiter *w, int timeout_ms)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int ready = epoll_wait(w->epoll_fd, events, EVENTS_AT_ONCE, timeout_ms);

	for (int i = 0; w->eq_mode == EQ_EPOLL && i < ready; i++)
		w->eq_is_due |= events[i].data.ptr == &w->fabric->eq->fid;
	return waiter_sleep_result(ready);
}

bool waiter_always_spins(struct waiter *w)
{
	(void)w;
	return true;
}

void wait_counts_add(struct wait_counts *sum, const struct wait_counts *more)
{
	sum->cq_reads += more->cq_reads;
	sum->cq_empty_reads += more->cq_empty_reads;
	sum->eq_reads += more->eq_reads;
	sum->completions += more->completions;
	sum->wakeups += more->wakeups;
	sum->empty_wakeups += more->empty_wakeups;
	sum->trywait_refusals += more->trywait_refusals;
	sum->timeouts += more->timeouts;
	sum->lost_wakeups += more->lost_wakeups;
}

void wait_counts_write(const struct wait_counts *counts, struct json *j)
{
	json_open_object(j, "queues");
	json_u64(j, "cq_reads", counts->cq_reads);
	json_u64(j, "cq_empty_reads", counts->cq_empty_reads);
	json_u64(j, "eq_reads", counts->eq_reads);
	json_u64(j, "completions", counts->completions);
	json_u64(j, "wakeups", counts->wakeups);
	json_u64(j, "empty_wakeups", counts->empty_wakeups);
	json_u64(j, "trywait_refusals", counts->trywait_refusals);
	json_u64(j, "timeouts", counts->timeouts);
	json_u64(j, "lost_wakeups", counts->lost_wakeups);
	json_close_object(j);
}
