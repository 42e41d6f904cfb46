/*
 * How a survivor learns that its peer is gone. In each cycle the client
 * connects to a fresh victim, posts a receive or sends probes, and waits, while
 * the server has the victim close, die or freeze. Latency runs from asking for
 * that to noticing it, so it includes one crossing of the control socket.
 */
#include "workloads/failover/probe.h"
#include "workloads/failover/victim.h"
#include "workloads/pingpong.h"
#include "workloads/resources.h"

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

static uint64_t fault;

struct survivor {
	struct endpoint endpoint;
	struct prober prober;
	bool saw_shutdown;
	uint64_t cycles, by_shutdown, by_cq_error, reconnect_ns;
};

static int take_event(void *context, const struct cm_event *event)
{
	struct survivor *v = context;

	if (v->endpoint.ep && event->fid == &v->endpoint.ep->fid)
		v->saw_shutdown = true;
	return 0;
}

static int say(struct session *s, enum word word)
{
	char byte = (char)word;

	return control_send(&s->control, SERVER_RANK, CONTROL_WORKLOAD, &byte,
			    1);
}

static bool is_rdm(const struct session *s)
{
	return s->options->endpoint_type == ENDPOINT_RDM;
}

static uint64_t errors_seen(const struct session *s, const struct survivor *v)
{
	return s->endpoint.cq_errors + v->prober.was_refused;
}

static int await_notice(struct session *s, struct survivor *v)
{
	uint64_t start = now_ns(), now = start, errors = errors_seen(s, v);

	v->saw_shutdown = false;
	if (say(s, WORD_STRIKE))
		return -1;
	while (!v->saw_shutdown && errors_seen(s, v) == errors) {
		if (now - start > s->options->duration_ns / CYCLES_PER_WINDOW)
			return 0;
		if (is_rdm(s) ? prober_step(&v->prober, s)
			      : session_step_for_events(s))
			return -1;
		now = now_ns();
	}
	/* If one step finds both, the CQ was read first. */
	*(errors_seen(s, v) != errors ? &v->by_cq_error : &v->by_shutdown) += 1;
	histogram_add(&s->latency, now - start);
	return 0;
}

static int lose_connection(struct session *s, struct survivor *v,
			   uint64_t *connect_ns)
{
	struct endpoint_plan plan = session_child_plan(s, 1, true);
	struct connection connection = {0};

	if (connection_open(&connection, &s->fabric, &v->endpoint, &s->control,
			    s->options, &plan) ||
	    waiter_add_cq(&s->waiter, v->endpoint.cqs[0]) || await_notice(s, v))
		return -1;
	waiter_drop_last_cq(&s->waiter);
	endpoint_take_touched(&s->endpoint);
	endpoint_close(&v->endpoint);
	v->endpoint = (struct endpoint){0};
	*connect_ns = connection.connect_ns;
	return 0;
}

static int lose_rdm_peer(struct session *s, struct survivor *v,
			 uint64_t *connect_ns)
{
	const uint64_t noticed = v->by_cq_error;

	if (prober_meet(&v->prober, s, connect_ns) || await_notice(s, v))
		return -1;
	return prober_forget(&v->prober, s, v->by_cq_error > noticed);
}

static int survive_once(struct session *s, struct survivor *v)
{
	uint64_t connect_ns = 0;

	if (say(s, WORD_START) ||
	    (is_rdm(s) ? lose_rdm_peer(s, v, &connect_ns)
		       : lose_connection(s, v, &connect_ns)))
		return -1;
	v->reconnect_ns += v->cycles++ ? connect_ns : 0;
	session_check_time(s, now_ns());
	return say(s, WORD_END);
}

static int failover_client(struct session *s)
{
	struct survivor *v = s->state;
	struct resources before, after;

	if (survive_once(s, v) || resources_read(&before))
		return -1;
	while (v->cycles < FEWEST_CYCLES ||
	       (!s->window.over && v->prober.victims < MAX_VICTIMS))
		if (survive_once(s, v))
			return -1;
	if (resources_read(&after) || say(s, WORD_DONE))
		return -1;
	session_count(s, "cycles", v->cycles);
	session_count(s, "by_shutdown", v->by_shutdown);
	session_count(s, "by_cq_error", v->by_cq_error);
	session_count(s, "reconnect_ns", v->reconnect_ns);
	session_count(s, "leaked_descriptors",
		      max_u64(after.descriptors, before.descriptors) -
			      before.descriptors);
	session_count(s, "leaked_bytes",
		      growth(before.resident_bytes, after.resident_bytes));
	return session_finish(s);
}

static int failover_server(struct session *s)
{
	char word = WORD_START;
	pid_t victim = 0;

	while (word != WORD_DONE) {
		if (control_recv(&s->control, FIRST_CLIENT_RANK,
				 CONTROL_WORKLOAD, &word, 1) ||
		    (word == WORD_START && victim_start(s, &victim)))
			return -1;
		if (word == WORD_STRIKE && victim > 0)
			victim_strike(victim, (enum fault)fault);
		if (word == WORD_END && victim > 0)
			victim_end(victim);
	}
	return session_finish(s);
}

static int failover_open(struct session *s)
{
	s->waiter.on_event = take_event;
	s->waiter.event_context = s->state;
	s->endpoint.counts_errors = true;
	if (!is_rdm(s) || is_server(s->options))
		return 0;
	return prober_open(&((struct survivor *)s->state)->prober, s);
}

static void failover_adjust(struct endpoint_plan *plan, const struct options *o)
{
	(void)o;
	/* Only a cycle that goes unnoticed can leave its address behind. */
	plan->more_addresses = CYCLES_PER_WINDOW + FEWEST_CYCLES;
}

static const struct option_spec options[] = {
	{
		.name = "fault",
		.kind = OPTION_CHOICE,
		.value = &fault,
		.fallback = "kill",
		.help = "what happens to the peer",
		.choices = WORDS([FAULT_KILL] = "kill", [FAULT_CLOSE] = "close",
				 [FAULT_FREEZE] = "freeze"),
	},
	{0},
};

static const struct metric_spec metrics[] = {
	{
		.name = "noticed_share",
		.unit = "share",
		.help = "the share of cycles in which the survivor noticed",
		.formula = "(by_shutdown + by_cq_error) / cycles",
		.more_is_better = true,
		.is_count = true,
		.resolution = 0.01,
	},
	{
		.name = "noticed_by_shutdown",
		.unit = "share",
		.help = "the share of cycles in which FI_SHUTDOWN came first",
		.formula = "by_shutdown / cycles",
		.more_is_better = true,
		.is_count = true,
		.resolution = 0.01,
	},
	{
		.name = "noticed_by_cq_error",
		.unit = "share",
		.help = "the share of cycles in which a CQ error came first",
		.formula = "by_cq_error / cycles",
		.more_is_better = true,
		.is_count = true,
		.resolution = 0.01,
	},
	{
		.name = "notice_us",
		.unit = "µs",
		.help = "the median time from asking for the fault until "
			"noticing it",
		.formula = "latency_p50_ns / 1000",
		.if_missing = "the survivor did not notice",
	},
	{
		.name = "reconnect_us",
		.unit = "µs",
		.help = "the time from fi_connect to FI_CONNECTED, after a "
			"fault",
		.formula = "0.001 * reconnect_ns / (cycles - 1)",
	},
	{
		.name = "leaked_descriptors",
		.unit = "per cycle",
		.help = "the descriptors that the survivor gained in each "
			"cycle after the first",
		.formula = "leaked_descriptors / (cycles - 1)",
		.is_count = true,
		.resolution = 0.1,
	},
	{
		.name = "leaked_bytes",
		.unit = "per cycle",
		.help = "the memory that the survivor gained in each cycle "
			"after the first",
		.formula = "leaked_bytes / (cycles - 1)",
		.is_count = true,
		.resolution = 4096,
	},
	{0},
};

const struct workload_ops workload_failover = {
	.name = "failover",
	.summary = "the peer closes, is killed or freezes; see --fault",
	.transfer = &transfer_send,
	.options = options,
	.metrics = metrics,
	.has_no_load = true,
	.gates = WORDS("noticed_share", "notice_us"),
	.window_ms = 600,
	/* The prober sleeps for a millisecond, and then sends in any case. */
	.sleeps_briefly = true,
	.endpoints = NEEDS_SEVERAL,
	.state_size = sizeof(struct survivor),
	.open = failover_open,
	.client = failover_client,
	.server = failover_server,
	.adjust = failover_adjust,
	.helper = victim_await_fate,
	.warm_up = &workload_pingpong,
};
