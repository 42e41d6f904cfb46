/*
 * Many threads of the server poll one CQ, as task runtimes do, and do a unit
 * of their own work between polls. They never sleep, whatever --wait is.
 */
#include <pthread.h>
#include <stdlib.h>

#include "support/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/contend/suspension.h"
#include "workloads/work.h"
#include "workloads/workload.h"

/* The first thread looks for the end of the phase once in so many polls. */
#define POLLS_PER_LOOK 32

enum policy {
	POLICY_ALL,
	POLICY_TRYLOCK,
	POLICY_ONE,
	POLICY_OWN,
	POLICY_DOMAINS,
};

static uint64_t threads, has_domain_lock, policy, suspend_ns;

struct worker {
	struct contend *contend;
	struct endpoint *endpoint;
	struct fabric *own_domain; /* if it has one with an EQ to poll */
	pthread_mutex_t *lock; /* guards the endpoint's counts and free lists */
	pthread_mutex_t own_lock;
	pthread_t thread;
	bool polls;
	struct fi_cq_msg_entry *entries;
	uint64_t work_units;
	struct histogram calls;
};

struct contend {
	struct conn_set connections;
	struct worker *workers;
	/* The lock for the trylock policy, and for a domain's calls. */
	pthread_mutex_t gate;
	bool stop, failed; /* atomic */
	/*
	 * Workers rest here between phases. They outlive the window, since the
	 * threads meter sees only threads that exist at both of its ends.
	 */
	pthread_barrier_t between_phases;
	bool has_threads, is_closing;
};

static bool enter(struct contend *c)
{
	if (policy == POLICY_TRYLOCK)
		return !pthread_mutex_trylock(&c->gate);
	return !has_domain_lock || !pthread_mutex_lock(&c->gate);
}

static void leave(struct contend *c)
{
	if (policy == POLICY_TRYLOCK || has_domain_lock)
		pthread_mutex_unlock(&c->gate);
}

static int serve(struct worker *w, const struct fi_cq_msg_entry *entries,
		 ssize_t count)
{
	int ret;

	if (count < 0)
		return count == -FI_EAGAIN ? 0 : fail(count, "fi_cq_read");
	pthread_mutex_lock(w->lock);
	endpoint_take_entries(w->endpoint, entries, (size_t)count);
	ret = conn_set_acknowledge(w->endpoint);
	pthread_mutex_unlock(w->lock);
	return ret < 0 ? -1 : 0;
}

/* Any event here is the client closing, which the session hears of too. */
static int poll_own_eq(struct worker *w)
{
	struct cm_event event;

	return w->own_domain && connection_next_event(w->own_domain, &event) < 0
		       ? -1
		       : 0;
}

/* The time in the call includes any wait for the application's lock. */
static int poll_and_work(struct worker *w)
{
	uint64_t before = now_ns();
	int ret = 0;

	if (w->polls && enter(w->contend)) {
		ssize_t count;

		suspension_in_call = 1;
		count = fi_cq_read(w->endpoint->cqs[0], w->entries,
				   w->endpoint->batch);
		suspension_in_call = 0;
		histogram_add(&w->calls, now_ns() - before);
		ret = serve(w, w->entries, count) ? -1 : poll_own_eq(w);
		leave(w->contend);
	}
	work_unit();
	w->work_units++;
	return ret;
}

static void work_one_phase(struct worker *w)
{
	while (!__atomic_load_n(&w->contend->stop, __ATOMIC_RELAXED))
		if (poll_and_work(w)) {
			__atomic_store_n(&w->contend->failed, true,
					 __ATOMIC_RELEASE);
			return;
		}
}

static void *run_worker(void *worker)
{
	struct worker *w = worker;

	for (;;) {
		pthread_barrier_wait(&w->contend->between_phases);
		if (w->contend->is_closing)
			return NULL;
		work_one_phase(w);
		pthread_barrier_wait(&w->contend->between_phases);
	}
}

static int lead(struct contend *c, struct session *s)
{
	int ret = 0;

	while (ret >= 0 && !s->endpoint.counts.ended) {
		for (int i = 0; ret >= 0 && i < POLLS_PER_LOOK; i++)
			ret = poll_and_work(&c->workers[0]);
		if (ret >= 0 && enter(c)) {
			ret = waiter_read(&s->waiter);
			leave(c);
			s->polled_ns = now_ns();
		}
		if (__atomic_load_n(&c->failed, __ATOMIC_ACQUIRE))
			return -1;
	}
	return ret < 0 ? -1 : 0;
}

static int lead_with_suspension(struct contend *c, struct session *s)
{
	uint64_t window_ns = s->window.due_ns - s->window.start_ns;
	timer_t timer;
	int ret;

	if (!suspend_ns || !s->is_timed)
		return lead(c, s);
	if (suspension_arm(&timer, window_ns / 4, suspend_ns))
		return -1;
	ret = lead(c, s);
	session_count(s, "suspensions", (uint64_t)suspension_disarm(timer));
	return ret;
}

static int contend_server(struct session *s)
{
	struct contend *c = s->state;
	uint64_t work_units = 0;
	int ret;

	c->stop = false;
	pthread_barrier_wait(&c->between_phases);
	ret = lead_with_suspension(c, s);
	__atomic_store_n(&c->stop, true, __ATOMIC_RELAXED);
	pthread_barrier_wait(&c->between_phases);
	for (struct worker *w = c->workers; w < c->workers + threads; w++) {
		histogram_move(&s->latency, &w->calls);
		work_units += w->work_units;
		w->work_units = 0;
	}
	session_count(s, "work_units", work_units);
	session_count(s, "threads", threads);
	return ret ? -1 : session_finish(s);
}

static int contend_client(struct session *s)
{
	const struct contend *c = s->state;

	return conn_set_drive(&c->connections, s, c->connections.count);
}

/* The first worker is the calling thread. */
static int start_threads(struct contend *c)
{
	unsigned count = (unsigned)threads;
	int ret = pthread_barrier_init(&c->between_phases, NULL, count);

	for (unsigned i = 1; !ret && i < count; i++)
		ret = pthread_create(&c->workers[i].thread, NULL, run_worker,
				     &c->workers[i]);
	c->has_threads = !ret;
	return ret ? fail(-ret, "cannot start %u threads", count) : 0;
}

static void end_threads(struct contend *c)
{
	c->is_closing = true;
	pthread_barrier_wait(&c->between_phases);
	for (unsigned i = 1; i < threads; i++)
		pthread_join(c->workers[i].thread, NULL);
}

static int contend_open(struct session *s)
{
	const struct options *o = s->options;
	unsigned count = policy >= POLICY_OWN ? (unsigned)threads : 1;
	const struct conn_set_request request = {
		.count = count,
		.in_flight = (unsigned)max_u64(1, o->in_flight / count),
		.own_cqs = is_server(o),
		.own_domains = is_server(o) && policy == POLICY_DOMAINS,
	};
	struct contend *c = s->state;

	pthread_mutex_init(&c->gate, NULL);
	if (conn_set_open(&c->connections, s, &request))
		return -1;
	c->workers = calloc(threads, sizeof(*c->workers));
	if (!c->workers)
		return fail(-FI_ENOMEM, "threads");
	for (unsigned i = 0; i < threads; i++) {
		struct worker *w = &c->workers[i];

		pthread_mutex_init(&w->own_lock, NULL);
		w->contend = c;
		w->endpoint = &c->connections.endpoints[count > 1 ? i : 0];
		if (request.own_domains && s->fabric.eq)
			w->own_domain = &c->connections.domains[i].fabric;
		w->lock = &c->workers[count > 1 ? i : 0].own_lock;
		w->polls = !i || policy != POLICY_ONE;
		w->entries = calloc(o->batch, sizeof(*w->entries));
		if (!w->entries)
			return fail(-FI_ENOMEM, "completion entries");
	}
	return is_server(o) ? start_threads(c) : 0;
}

static void contend_adjust(struct endpoint_plan *plan, const struct options *o)
{
	plan->thread_safe = is_server(o) && !has_domain_lock;
	plan->children_entries = 2 * max_u64(o->in_flight, threads);
	plan->more_addresses = threads;
	if (is_server(o))
		plan->children_never_sleep = true;
}

static void contend_close(struct session *s)
{
	struct contend *c = s->state;

	if (c->has_threads)
		end_threads(c);
	conn_set_close(&c->connections);
	for (unsigned i = 0; c->workers && i < threads; i++)
		free(c->workers[i].entries);
	free(c->workers);
}

static const struct option_spec options[] = {
	{
		.name = "threads",
		.kind = OPTION_COUNT,
		.value = &threads,
		.fallback = "4",
		.help = "the server's threads",
		.min = 1,
		.max = 256,
		.has_flag = true,
	},
	{
		.name = "threading",
		.kind = OPTION_CHOICE,
		.value = &has_domain_lock,
		.fallback = "safe",
		.help = "domain asks for FI_THREAD_DOMAIN, and adds our own "
			"lock",
		.choices = WORDS([false] = "safe", [true] = "domain"),
	},
	{
		.name = "policy",
		.kind = OPTION_CHOICE,
		.value = &policy,
		.fallback = "all",
		.help = "which threads poll, and how",
		.choices = WORDS([POLICY_ALL] = "all",
				 [POLICY_TRYLOCK] = "trylock",
				 [POLICY_ONE] = "one", [POLICY_OWN] = "own",
				 [POLICY_DOMAINS] = "domains"),
	},
	{
		.name = "suspend",
		.kind = OPTION_TIME,
		.value = &suspend_ns,
		.fallback = "0",
		.help = "how long one thread sleeps inside fi_cq_read, once",
	},
	{0},
};

static const struct metric_spec metrics[] = {
	{
		.name = "poll_p99_us",
		.unit = "µs",
		.help = "the 99th percentile of the time in fi_cq_read, with "
			"any wait for our lock",
		.formula = "server_latency_p99_ns / 1000",
		.if_missing = "no thread polled in the window",
	},
	{
		.name = "poll_max_us",
		.unit = "µs",
		.help = "the longest time in fi_cq_read, with any wait for our "
			"lock",
		.formula = "server_latency_max_ns / 1000",
		.if_missing = "no thread polled in the window",
	},
	{
		.name = "work_per_s",
		.unit = "units/s",
		.help = "the units of their own work that the threads did",
		.formula = "per_second(work_units)",
		.more_is_better = true,
	},
	{
		.name = "futex_per_msg",
		.unit = "calls/message",
		.help = "the futex calls, which only perf can count",
		.formula = "per_message(futex_calls)",
		.needs_counting = true,
		.is_count = true,
		.resolution = 0.05,
	},
	{0},
};

const struct workload_ops workload_contend = {
	.name = "contend",
	.summary = "--threads of the server poll one CQ",
	.transfer = &transfer_send,
	.uses = USES_IN_FLIGHT,
	.options = options,
	.metrics = metrics,
	.gates = WORDS("msgs_per_s", "work_per_s"),
	.window_ms = 300,
	.has_threads = true,
	.endpoints = NEEDS_SEVERAL,
	.state_size = sizeof(struct contend),
	.open = contend_open,
	.close = contend_close,
	.client = contend_client,
	.server = contend_server,
	.adjust = contend_adjust,
};
