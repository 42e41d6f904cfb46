#include <endian.h>

#include "core/session.h"
#include "support/outcome.h"

void session_check_time(struct session *s, uint64_t now)
{
	/* A goal counts every payload, also where the progress is in rounds. */
	uint64_t on_lane = s->window.goal ? session_lane_sends(s) : 0;

	s->polled_ns = now;
	window_check(&s->window, now, session_progress(s) + on_lane);
}

int session_wait(struct session *s, int timeout_ms)
{
	int ret = waiter_block(&s->waiter, s->hand_over ? 0 : timeout_ms);

	if (ret < 0 || session_yield(s))
		return -1;
	if (ret == WAIT_TIMED_OUT)
		return session_end_step(s, STEP_LONG);
	return session_end_step(s, ret == WAIT_WOKE ? STEP_BUSY : STEP_EMPTY);
}

int session_step_in_window(struct session *s)
{
	const struct window *w = &s->window;
	uint64_t left_ns = w->over ? 0 : w->due_ns - w->checked_ns;

	return session_step_within(
		s, (int)min_u64(SESSION_TIMEOUT_MS, left_ns / NS_PER_MS + 1));
}

int session_step_for_events(struct session *s)
{
	const struct waiter *w = &s->waiter;
	bool is_deaf =
		w->eq_mode == EQ_SPIN ||
		(w->eq_mode == EQ_EPOLL && w->ops->wait_obj != FI_WAIT_FD);

	return session_step_within(s, is_deaf ? 0 : SESSION_TIMEOUT_MS);
}

static int make_room_on(struct session *s, const struct endpoint *e)
{
	int found;

	/* With no completion to come, nothing would end a sleep. */
	if (e->sends_pending)
		return session_step(s);
	found = waiter_read(&s->waiter);
	if (found < 0 || (!found && session_yield(s)))
		return -1;
	return session_end_step(s, STEP_EMPTY);
}

int session_make_room(struct session *s)
{
	return make_room_on(s, &s->endpoint);
}

int session_send(struct session *s)
{
	return session_send_to(s, &s->endpoint);
}

int session_send_to(struct session *s, struct endpoint *to)
{
	int posted;

	while (!(posted = endpoint_post(to, 1)))
		if (make_room_on(s, to))
			return -1;
	return posted < 0 ? -1 : 0;
}

int session_send_ctrl(struct session *s, struct endpoint *to,
		      enum ctrl_type type)
{
	int posted;

	while (!(posted = endpoint_post_ctrl(to, type)))
		if (make_room_on(s, to))
			return -1;
	return posted < 0 ? -1 : 0;
}

int session_await_from(struct session *s, struct endpoint *from,
		       uint64_t received)
{
	while (from->counts.received < received && !from->counts.ended)
		if ((from->spent_receives && endpoint_refill(from)) ||
		    session_step(s))
			return -1;
	return 0;
}

int session_await(struct session *s, uint64_t received)
{
	return session_await_from(s, &s->endpoint, received);
}

int session_flush(struct session *s, struct endpoint *to)
{
	while (to->sends_pending)
		if (endpoint_refill(to) || session_step(s))
			return -1;
	return 0;
}

int session_finish(struct session *s)
{
	struct endpoint *e, *end = s->peers + s->peer_count;
	bool answers = is_server(s->options);

	for (e = s->peers; e < end; e++)
		if ((answers ? session_await_from(s, e, UINT64_MAX)
			     : session_flush(s, e)) ||
		    endpoint_refill(e) || session_send_ctrl(s, e, CTRL_END))
			return -1;
	for (e = s->peers; e < end; e++)
		if (session_await_from(s, e, UINT64_MAX) ||
		    session_flush(s, e) || endpoint_refill(e))
			return -1;
	return 0;
}

/* Sleeping at once would add a wake-up to the other rank's window. */
static int await_other_rank(struct session *s)
{
	const uint64_t spin_until_ns = now_ns() + s->control.spin_ns;
	struct endpoint *e = &s->endpoint;

	while (!e->counts.ended || e->sends_pending)
		if (now_ns() < spin_until_ns ? waiter_read(&s->waiter) < 0
					     : session_step(s))
			return -1;
	return endpoint_refill(e);
}

int session_meet(struct session *s)
{
	const bool answers = is_server(s->options);

	if (answers && await_other_rank(s))
		return -1;
	if (session_send_ctrl(s, &s->endpoint, CTRL_END))
		return -1;
	/* The server must read no more, or the reset could lose a payload. */
	if (!answers && await_other_rank(s))
		return -1;
	session_reset(s);
	return 0;
}

void session_count(struct session *s, const char *name, uint64_t value)
{
	if (s->counters.count < MAX_COUNTERS)
		s->counters.list[s->counters.count++] =
			(struct counter){name, value};
	else
		outcome_set(OUTCOME_FAILED, FAILURE_ERROR, 0,
			    "no room for the counter %s; raise MAX_COUNTERS",
			    name);
}

struct endpoint_plan session_child_plan(struct session *s, size_t depth,
					bool own_cq)
{
	return (struct endpoint_plan){
		.transfer = s->plan.transfer,
		.wait_obj = s->plan.children_never_sleep ? FI_WAIT_NONE
							 : s->plan.wait_obj,
		.depth = depth,
		.receives = depth,
		.parent = &s->endpoint,
		.own_cq = own_cq,
	};
}

void session_reset(struct session *s)
{
	for (unsigned i = 0; i < s->peer_count; i++)
		endpoint_restart_counts(&s->peers[i]);
	s->endpoint.children_received = 0;
	s->waiter.counts = (struct wait_counts){0};
	s->waiter.last = WAIT_NONE;
	s->delivered = 0;
	s->counters.count = 0;
	s->needs_longer_phase = false;
	histogram_clear(&s->latency);
}

/* Under manual progress, another rank may be waiting on our provider. */
static int keep_fabric_moving(void *session)
{
	struct session *s = session;

	if (waiter_read(&s->waiter) < 0 || endpoint_refill(&s->endpoint))
		return -1;
	s->polled_ns = now_ns();
	return 0;
}

int session_gather_sent(struct session *s, uint64_t sent[MAX_RANKS])
{
	struct control_idle idle = {.run = keep_fabric_moving, .context = s};

	sent[s->control.rank] =
		htole64(is_server(s->options) ? s->peers->counts.received
					      : s->endpoint.counts.sent);
	/* In lockstep, polls while waiting would make the next window vary. */
	if (control_all_gather(&s->control, CONTROL_SENT, sent, sizeof(*sent),
			       s->options->exact ? NULL : &idle))
		return -1;
	for (unsigned rank = 0; rank < s->control.ranks; rank++)
		sent[rank] = le64toh(sent[rank]);
	return 0;
}

int session_barrier(struct session *s)
{
	struct control_idle idle = {.run = keep_fabric_moving, .context = s};

	return control_barrier(&s->control, &idle);
}

int session_any(struct session *s, bool *is_so)
{
	struct control_idle idle = {.run = keep_fabric_moving, .context = s};
	uint8_t votes[MAX_RANKS];

	votes[s->control.rank] = *is_so;
	if (control_all_gather(&s->control, CONTROL_BARRIER, votes, 1, &idle))
		return -1;
	*is_so = memchr(votes, true, s->control.ranks);
	return 0;
}

void session_write_stall(const struct session *s, struct json *j)
{
	uint64_t now = now_ns(), long_ns = s->options->timeout_ns / 2;
	struct endpoint_totals totals = {0};

	if (!s->polled_ns || now - s->polled_ns > long_ns ||
	    now - s->window.progress_ns < long_ns ||
	    endpoint_is_one_sided(&s->endpoint) || s->leaves_messages_unmatched)
		return;
	endpoint_add_totals(&s->endpoint, &totals);
	for (unsigned i = 0; i < s->child_count; i++)
		endpoint_add_totals(&s->children[i], &totals);
	json_open_object(j, "stall");
	json_u64(j, "sent", totals.sent);
	json_u64(j, "received", totals.received);
	json_close_object(j);
}
