/*
 * Many threads of the server poll one CQ, as task runtimes do, and do a unit
 * of their own work between polls. They never sleep, whatever --wait is.
 */
#include <pthread.h>
#include <stdlib.h>

#include "core/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/contend/suspension.h"
#include "workloads/work.h"
#include "workloads/workload.h"

/* How seldom the first thread looks for the end of the phase. */
#define POLLS_PER_LOOK 32

struct worker {
	struct contend *contend;
	struct link *link;
	pthread_mutex_t *books; /* guards the link's counts and free lists */
	pthread_mutex_t own_books;
	pthread_t thread;
	bool polls;
	struct fi_cq_msg_entry *entries;
	uint64_t work_units;
	struct histogram calls;
};

struct contend {
	struct crowd crowd;
	struct worker *workers;
	const struct options *options;
	/* The application's own lock: for trylock, and around all calls under
	 * DOMAIN. */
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
	if (c->options->policy == POLICY_TRYLOCK)
		return !pthread_mutex_trylock(&c->gate);
	return !c->options->domain_lock || !pthread_mutex_lock(&c->gate);
}

static void leave(struct contend *c)
{
	if (c->options->policy == POLICY_TRYLOCK || c->options->domain_lock)
		pthread_mutex_unlock(&c->gate);
}

static int serve(struct worker *w, const struct fi_cq_msg_entry *entries,
		 ssize_t count)
{
	int ret;

	if (count < 0)
		return count == -FI_EAGAIN ? 0 : fail(count, "fi_cq_read");
	pthread_mutex_lock(w->books);
	link_take_entries(w->link, entries, (size_t)count);
	ret = crowd_acknowledge(w->link);
	pthread_mutex_unlock(w->books);
	return ret < 0 ? -1 : 0;
}

/* The time in the call includes any wait for the application's lock. */
static int take_turn(struct worker *w)
{
	uint64_t before = now_ns();
	int ret = 0;

	if (w->polls && enter(w->contend)) {
		ssize_t count;

		suspension_in_call = 1;
		count = fi_cq_read(w->link->cqs[0], w->entries, w->link->batch);
		suspension_in_call = 0;
		histogram_add(&w->calls, now_ns() - before);
		ret = serve(w, w->entries, count);
		leave(w->contend);
	}
	work_unit();
	w->work_units++;
	return ret;
}

static void work_one_phase(struct worker *w)
{
	while (!__atomic_load_n(&w->contend->stop, __ATOMIC_RELAXED))
		if (take_turn(w)) {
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

	while (ret >= 0 && !s->link.counts.ended) {
		for (int i = 0; ret >= 0 && i < POLLS_PER_LOOK; i++)
			ret = take_turn(&c->workers[0]);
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

	if (!s->options->suspend_ns || !s->is_timed)
		return lead(c, s);
	if (suspension_arm(&timer, window_ns / 4, s->options->suspend_ns))
		return -1;
	ret = lead(c, s);
	session_note(s, "suspensions", (uint64_t)suspension_disarm(timer));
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
	for (struct worker *w = c->workers;
	     w < c->workers + s->options->threads; w++) {
		histogram_move(&s->latency, &w->calls);
		work_units += w->work_units;
		w->work_units = 0;
	}
	session_note(s, "work_units", work_units);
	session_note(s, "threads", s->options->threads);
	return ret ? -1 : session_finish(s);
}

static int contend_client(struct session *s)
{
	const struct contend *c = s->state;

	return crowd_drive(&c->crowd, s, c->crowd.count);
}

/* The first worker is the calling thread. */
static int start_threads(struct contend *c)
{
	unsigned count = (unsigned)c->options->threads;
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
	for (unsigned i = 1; i < c->options->threads; i++)
		pthread_join(c->workers[i].thread, NULL);
}

static int contend_open(struct session *s)
{
	const struct options *o = s->options;
	unsigned links = o->policy == POLICY_OWN ? (unsigned)o->threads : 1;
	struct contend *c = s->state;

	c->options = o;
	pthread_mutex_init(&c->gate, NULL);
	if (crowd_open(&c->crowd, s, links,
		       (unsigned)max_u64(1, o->window / links), is_server(o)))
		return -1;
	c->workers = calloc(o->threads, sizeof(*c->workers));
	if (!c->workers)
		return fail(-FI_ENOMEM, "threads");
	for (unsigned i = 0; i < o->threads; i++) {
		struct worker *w = &c->workers[i];

		pthread_mutex_init(&w->own_books, NULL);
		w->contend = c;
		w->link = &c->crowd.links[links > 1 ? i : 0];
		w->books = &c->workers[links > 1 ? i : 0].own_books;
		w->polls = !i || o->policy != POLICY_ONE;
		w->entries = calloc(o->batch, sizeof(*w->entries));
		if (!w->entries)
			return fail(-FI_ENOMEM, "completion entries");
	}
	return is_server(o) ? start_threads(c) : 0;
}

static void contend_adjust(struct link_plan *plan, const struct options *o)
{
	plan->thread_safe = is_server(o) && !o->domain_lock;
	plan->children_entries = 2 * max_u64(o->window, o->threads);
	if (is_server(o))
		plan->children_never_sleep = true;
}

static void contend_close(struct session *s)
{
	struct contend *c = s->state;

	if (c->has_threads)
		end_threads(c);
	crowd_close(&c->crowd);
	for (unsigned i = 0; c->workers && i < c->options->threads; i++)
		free(c->workers[i].entries);
	free(c->workers);
}

const struct workload_ops workload_contend = {
	.name = "contend",
	.summary = "--threads of the server poll one CQ",
	.transfer = TRANSFER_SEND,
	.needs_connections = true,
	.state_size = sizeof(struct contend),
	.open = contend_open,
	.close = contend_close,
	.client = contend_client,
	.server = contend_server,
	.adjust = contend_adjust,
};
