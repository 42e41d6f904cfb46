/*
 * The EQ's own benchmark. A "message" is one connection made, used for one
 * round trip, and closed; latency runs from opening it to that round trip's
 * end.
 */
#include <string.h>

#include "support/outcome.h"
#include "workloads/workload.h"

static uint64_t has_traffic;

struct churn {
	struct endpoint endpoint;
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

/* With --traffic, the session's own endpoint plays ping-pong all the while. */
static int step(struct session *s)
{
	const struct endpoint_counts *own = &s->endpoint.counts;
	bool is_due = is_server(s->options)
			      ? own->sent < own->received
			      : has_traffic && own->sent == own->received;

	if (endpoint_refill(&s->endpoint) ||
	    (is_due && endpoint_post(&s->endpoint, 1) < 0))
		return -1;
	if (session_step_for_events(s))
		return -1;
	/* The one child is watched directly. */
	endpoint_take_touched(&s->endpoint);
	return 0;
}

/* The connection posts only one receive, so closing it cancels nothing. */
static int use_once(struct session *s, struct churn *c)
{
	struct endpoint *e = &c->endpoint;

	while (!c->is_connected || !e->counts.received || !e->counts.sent ||
	       e->sends_pending) {
		bool may_send = c->is_connected &&
				(e->counts.received || !is_server(s->options));

		if (may_send && !e->counts.sent && endpoint_post(e, 1) < 0)
			return -1;
		if (step(s))
			return -1;
	}
	return 0;
}

static void forget(struct churn *c)
{
	endpoint_close(&c->endpoint);
	memset(&c->endpoint, 0, sizeof(c->endpoint));
	c->is_connected = false;
}

static int connect_client(struct session *s)
{
	struct endpoint_plan plan = session_child_plan(s, 1, false);
	struct churn *c = s->state;

	for (c->events = 0; !s->window.over; s->delivered++) {
		uint64_t start = now_ns(), end;

		if (connection_call(&s->fabric, &c->endpoint, s->options,
				    &plan) ||
		    use_once(s, c))
			return -1;
		end = now_ns();
		histogram_add(&s->latency, end - start);
		session_check_time(s, end);
		forget(c);
	}
	session_count(s, "events", c->events);
	return session_await(s, s->endpoint.counts.sent) ? -1
							 : session_finish(s);
}

static int connect_server(struct session *s)
{
	struct endpoint_plan plan = session_child_plan(s, 1, false);
	struct churn *c = s->state;

	for (c->events = 0; !s->endpoint.counts.ended;) {
		struct fi_info *request = c->request;

		if (!request) {
			if (step(s))
				return -1;
			continue;
		}
		c->request = NULL;
		if (connection_accept(&s->fabric, &c->endpoint, request,
				      s->options, &plan) ||
		    use_once(s, c))
			return -1;
		forget(c);
	}
	session_count(s, "events", c->events);
	return session_finish(s);
}

static int connect_open(struct session *s)
{
	s->children = &((struct churn *)s->state)->endpoint;
	s->child_count = 1;
	s->waiter.on_event = take_event;
	s->waiter.event_context = s->state;
	/* This workload needs EQ events, even with --eq off. */
	if (s->waiter.eq_mode == EQ_OFF)
		s->waiter.eq_mode = EQ_SPIN;
	return 0;
}

static const struct option_spec options[] = {
	{
		.name = "traffic",
		.kind = OPTION_CHOICE,
		.value = &has_traffic,
		.fallback = "off",
		.help = "whether to play ping-pong meanwhile",
		.choices = option_off_on,
	},
	{0},
};

static const struct metric_spec metrics[] = {
	{
		.name = "first_completion_us",
		.unit = "µs",
		.help = "the median time from opening a connection to the end "
			"of its first round trip",
		.formula = "latency_p50_ns / 1000",
	},
	{
		.name = "cpu_us_per_event",
		.unit = "µs/event",
		.help = "the CPU time for each entry read from an EQ",
		.formula = "cpu_ns / 1000 / max(1, events)",
	},
	{
		.name = "syscalls_per_event",
		.unit = "calls/event",
		.help = "the syscalls for each entry read from an EQ",
		.formula = "syscalls / max(1, events)",
		.needs_counting = true,
		.is_count = true,
		.resolution = 0.05,
	},
	{0},
};

const struct workload_ops workload_connect = {
	.name = "connect",
	.summary = "connect, one round trip, and close; see --traffic",
	.transfer = &transfer_send,
	.options = options,
	.metrics = metrics,
	.endpoints = NEEDS_MSG,
	.state_size = sizeof(struct churn),
	.open = connect_open,
	.client = connect_client,
	.server = connect_server,
};
