/*
 * The EQ's own benchmark. A "message" is one connection made, used for one
 * round trip, and closed; latency runs from opening it to that round trip's
 * end.
 */
#include <string.h>

#include "core/outcome.h"
#include "workloads/workload.h"

struct churn {
	struct link link;
	struct fi_info *request;
	bool is_connected;
	uint64_t events;
};

static int take_event(void *context, const struct cm_event *event)
{
	struct churn *c = context;

	c->events++;
	if (event->error)
		return fail_as(FAILURE_CONNECTION, event->error,
			       "a connection failed");
	if (event->kind == FI_CONNREQ)
		c->request = event->info;
	c->is_connected |= event->kind == FI_CONNECTED;
	return 0;
}

/* With --traffic, the session's own link plays ping-pong all the while. */
static int turn(struct session *s)
{
	const struct link_counts *own = &s->link.counts;
	bool is_due =
		is_server(s->options)
			? own->sent < own->received
			: s->options->traffic && own->sent == own->received;

	if (link_refill(&s->link) || (is_due && link_post(&s->link, 1) < 0))
		return -1;
	if (session_turn_for_events(s))
		return -1;
	/* The one child is watched directly. */
	link_take_touched(&s->link);
	return 0;
}

/* It has one receive and never posts another, so closing it cancels nothing. */
static int use_once(struct session *s, struct churn *c)
{
	struct link *l = &c->link;

	while (!c->is_connected || !l->counts.received || !l->counts.sent ||
	       l->sends_pending) {
		bool may_send = c->is_connected &&
				(l->counts.received || !is_server(s->options));

		if (may_send && !l->counts.sent && link_post(l, 1) < 0)
			return -1;
		if (turn(s))
			return -1;
	}
	return 0;
}

static void forget(struct churn *c)
{
	link_close(&c->link);
	memset(&c->link, 0, sizeof(c->link));
	c->is_connected = false;
}

static int connect_client(struct session *s)
{
	struct link_plan plan = session_child_plan(s, 1, false);
	struct churn *c = s->state;

	for (c->events = 0; !s->window.over; s->delivered++) {
		uint64_t start = now_ns(), end;

		if (connection_call(&s->fabric, &c->link, s->options, &plan) ||
		    use_once(s, c))
			return -1;
		end = now_ns();
		histogram_add(&s->latency, end - start);
		session_check_time(s, end);
		forget(c);
	}
	session_note(s, "events", c->events);
	return session_await(s, s->link.counts.sent) ? -1 : session_finish(s);
}

static int connect_server(struct session *s)
{
	struct link_plan plan = session_child_plan(s, 1, false);
	struct churn *c = s->state;

	for (c->events = 0; !s->link.counts.ended;) {
		struct fi_info *request = c->request;

		if (!request) {
			if (turn(s))
				return -1;
			continue;
		}
		c->request = NULL;
		if (connection_accept(&s->fabric, &c->link, request, s->options,
				      &plan) ||
		    use_once(s, c))
			return -1;
		forget(c);
	}
	session_note(s, "events", c->events);
	return session_finish(s);
}

static int connect_open(struct session *s)
{
	s->children = &((struct churn *)s->state)->link;
	s->child_count = 1;
	s->waiter.on_event = take_event;
	s->waiter.event_context = s->state;
	/* Here the EQ has to be read somehow. */
	if (s->waiter.eq_mode == EQ_OFF)
		s->waiter.eq_mode = EQ_SPIN;
	return 0;
}

const struct workload_ops workload_connect = {
	.name = "connect",
	.summary = "connect, one round trip, and close; see --traffic",
	.transfer = TRANSFER_SEND,
	.needs_connections = true,
	.state_size = sizeof(struct churn),
	.open = connect_open,
	.client = connect_client,
	.server = connect_server,
};
