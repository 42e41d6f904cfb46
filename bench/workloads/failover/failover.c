/*
 * How a survivor learns that its peer is gone. In each cycle the client
 * connects to a fresh victim, posts a receive and waits, while the server has
 * the victim close, die or freeze. Latency runs from asking for that to
 * noticing it, so it includes one crossing of the control socket.
 */
#include "workloads/failover/victim.h"
#include "workloads/resources.h"
#include "workloads/workload.h"

/* The first cycle sets the level from which leaks are counted. */
#define FEWEST_CYCLES 3
/* A cycle waits for this share of --duration, and then gives up. */
#define CYCLES_PER_WINDOW 3

enum word {
	WORD_DONE,
	WORD_START,
	WORD_STRIKE,
	WORD_END,
};

struct survivor {
	struct link link;
	bool saw_shutdown;
	uint64_t cycles, by_shutdown, by_cq_error, reconnect_ns;
};

static int take_event(void *context, const struct cm_event *event)
{
	struct survivor *v = context;

	if (v->link.ep && event->fid == &v->link.ep->fid)
		v->saw_shutdown = true;
	return 0;
}

static int say(struct session *s, enum word word)
{
	char byte = (char)word;

	return control_send(&s->control, &byte, 1);
}

static int await_notice(struct session *s, struct survivor *v)
{
	uint64_t start = now_ns(), now = start, errors = s->link.cq_errors;

	v->saw_shutdown = false;
	if (say(s, WORD_STRIKE))
		return -1;
	while (!v->saw_shutdown && s->link.cq_errors == errors) {
		if (now - start > s->options->duration_ns / CYCLES_PER_WINDOW)
			return 0;
		if (session_turn_for_events(s))
			return -1;
		now = now_ns();
	}
	/* If one turn finds both, the CQ was read first. */
	*(s->link.cq_errors != errors ? &v->by_cq_error : &v->by_shutdown) += 1;
	histogram_add(&s->latency, now - start);
	return 0;
}

static int survive_once(struct session *s, struct survivor *v)
{
	struct link_plan plan = session_child_plan(s, 1, true);
	struct connection connection = {0};

	if (say(s, WORD_START) ||
	    connection_open(&connection, &s->fabric, &v->link, &s->control,
			    s->options, &plan) ||
	    waiter_add_cq(&s->waiter, v->link.cqs[0]) || await_notice(s, v))
		return -1;
	waiter_drop_last_cq(&s->waiter);
	link_take_touched(&s->link);
	link_close(&v->link);
	v->link = (struct link){0};
	v->reconnect_ns += v->cycles++ ? connection.connect_ns : 0;
	session_check_time(s, now_ns());
	return say(s, WORD_END);
}

static int failover_client(struct session *s)
{
	struct survivor *v = s->state;
	struct usage before, after;

	if (survive_once(s, v) || usage_read(&before))
		return -1;
	while (v->cycles < FEWEST_CYCLES || !s->window.over)
		if (survive_once(s, v))
			return -1;
	if (usage_read(&after) || say(s, WORD_DONE))
		return -1;
	session_note(s, "cycles", v->cycles);
	session_note(s, "by_shutdown", v->by_shutdown);
	session_note(s, "by_cq_error", v->by_cq_error);
	session_note(s, "reconnect_ns", v->reconnect_ns);
	session_note(s, "leaked_descriptors",
		     max_u64(after.descriptors, before.descriptors) -
			     before.descriptors);
	session_note(s, "leaked_bytes",
		     max_u64(after.resident_bytes, before.resident_bytes) -
			     before.resident_bytes);
	return session_finish(s);
}

static int failover_server(struct session *s)
{
	char word = WORD_START;
	pid_t victim = 0;

	while (word != WORD_DONE) {
		if (control_recv(&s->control, &word, 1) ||
		    (word == WORD_START && victim_start(s, &victim)))
			return -1;
		if (word == WORD_STRIKE && victim > 0)
			victim_strike(victim, (enum fault)s->options->fault);
		if (word == WORD_END && victim > 0)
			victim_end(victim);
	}
	return session_finish(s);
}

static int failover_open(struct session *s)
{
	s->waiter.on_event = take_event;
	s->waiter.event_context = s->state;
	s->link.counts_errors = true;
	return 0;
}

const struct workload_ops workload_failover = {
	.name = "failover",
	.summary = "the peer closes, is killed or freezes; see --fault",
	.transfer = TRANSFER_SEND,
	.needs_connections = true,
	.state_size = sizeof(struct survivor),
	.open = failover_open,
	.client = failover_client,
	.server = failover_server,
	.warm_up = &workload_pingpong,
};
