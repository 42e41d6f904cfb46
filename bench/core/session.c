#include <endian.h>
#include <string.h>

#include "core/outcome.h"
#include "core/session.h"

void session_check_time(struct session *s, uint64_t now)
{
	s->polled_ns = now;
	window_check(&s->window, now, session_progress(s));
}

int session_wait(struct session *s, int timeout_ms)
{
	int ret = waiter_block(&s->waiter, timeout_ms);

	if (ret < 0)
		return -1;
	if (ret == WAIT_TIMED_OUT)
		return session_end_turn(s, TURN_LONG);
	return session_end_turn(s, ret == WAIT_WOKE ? TURN_BUSY : TURN_EMPTY);
}

int session_turn_in_window(struct session *s)
{
	const struct window *w = &s->window;
	uint64_t left_ns = w->over ? 0 : w->due_ns - w->checked_ns;

	return session_turn_within(
		s, (int)min_u64(SESSION_TIMEOUT_MS, left_ns / NS_PER_MS + 1));
}

int session_turn_for_events(struct session *s)
{
	const struct waiter *w = &s->waiter;
	bool is_deaf =
		w->eq_mode == EQ_SPIN ||
		(w->eq_mode == EQ_EPOLL && w->ops->wait_obj != FI_WAIT_FD);

	return session_turn_within(s, is_deaf ? 0 : SESSION_TIMEOUT_MS);
}

int session_make_room(struct session *s)
{
	/* With no completion to come, nothing would end a sleep. */
	if (s->link.sends_pending)
		return session_turn(s);
	return waiter_read(&s->waiter) < 0 ? -1
					   : session_end_turn(s, TURN_EMPTY);
}

int session_send(struct session *s)
{
	int posted;

	while (!(posted = link_post(&s->link, 1)))
		if (session_make_room(s))
			return -1;
	return posted < 0 ? -1 : 0;
}

static int session_send_note(struct session *s, enum note note)
{
	int posted;

	while (!(posted = link_post_note(&s->link, note)))
		if (session_make_room(s))
			return -1;
	return posted < 0 ? -1 : 0;
}

int session_await(struct session *s, uint64_t received)
{
	struct link *l = &s->link;

	while (l->counts.received < received && !l->counts.ended)
		if ((l->spent_receives && link_refill(l)) || session_turn(s))
			return -1;
	return 0;
}

static int session_flush(struct session *s)
{
	while (s->link.sends_pending)
		if (link_refill(&s->link) || session_turn(s))
			return -1;
	return 0;
}

int session_finish(struct session *s)
{
	bool answers = is_server(s->options);

	if (answers ? session_await(s, UINT64_MAX) : session_flush(s))
		return -1;
	if (link_refill(&s->link) || session_send_note(s, NOTE_END) ||
	    session_await(s, UINT64_MAX) || session_flush(s))
		return -1;
	return link_refill(&s->link);
}

void session_note(struct session *s, const char *name, uint64_t value)
{
	if (s->figures.count < MAX_FIGURES)
		s->figures.list[s->figures.count++] =
			(struct figure){name, value};
	else
		outcome_set(OUTCOME_FAILED, FAILURE_ERROR, 0,
			    "no room for the figure %s; raise MAX_FIGURES",
			    name);
}

struct link_plan session_child_plan(struct session *s, size_t depth,
				    bool own_cq)
{
	return (struct link_plan){
		.transfer = TRANSFER_SEND,
		.wait_obj = s->plan.children_never_sleep ? FI_WAIT_NONE
							 : s->plan.wait_obj,
		.depth = depth,
		.receives = depth,
		.parent = &s->link,
		.own_cq = own_cq,
	};
}

void session_reset(struct session *s)
{
	link_restart_counts(&s->link);
	s->waiter.counts = (struct wait_counts){0};
	s->waiter.last = WAIT_NONE;
	s->delivered = 0;
	s->figures.count = 0;
	memset(&s->latency, 0, sizeof(s->latency));
}

int session_swap(struct session *s, uint64_t mine, uint64_t *theirs)
{
	mine = htole64(mine);
	if (control_send(&s->control, &mine, sizeof(mine)))
		return -1;
	/* Under manual progress, the peer may be waiting on our provider. */
	while (!control_has_input(&s->control, 1)) {
		if (waiter_read(&s->waiter) < 0 || link_refill(&s->link))
			return -1;
		s->polled_ns = now_ns();
	}
	if (control_recv(&s->control, theirs, sizeof(*theirs)))
		return -1;
	*theirs = le64toh(*theirs);
	return 0;
}

int session_barrier(struct session *s)
{
	uint64_t ignored;

	return session_swap(s, 0, &ignored);
}

void session_write_stall(const struct session *s, struct json *j)
{
	uint64_t now = now_ns(), long_ns = s->options->timeout_ns / 2;
	struct link_totals totals = {0};

	if (!s->polled_ns || now - s->polled_ns > long_ns ||
	    now - s->window.progress_ns < long_ns ||
	    link_is_one_sided(&s->link))
		return;
	link_add_totals(&s->link, &totals);
	for (unsigned i = 0; i < s->child_count; i++)
		link_add_totals(&s->children[i], &totals);
	json_open_object(j, "stall");
	json_u64(j, "sent", totals.sent);
	json_u64(j, "received", totals.received);
	json_close_object(j);
}
