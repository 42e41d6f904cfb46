#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "core/reuse.h"
#include "fabric/targets.h"

#define QUIET_NAP_NS (NS_PER_MS / 2)
#define MOST_QUIET_NAPS 60

/* A cell asks only for what its traffic needs, so all of these must agree. */
static void format_terms(char *text, size_t size, const struct options *o,
			 const struct endpoint_plan *plan)
{
	const struct fabric_request request = plan_request(plan, o);

	snprintf(text, size,
		 "%" PRIx64 " %d%d%d %d %zu %" PRIu64 " %" PRIu64 " %" PRIu64
		 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %s %s",
		 request.caps, request.thread_safe, request.signals_by_default,
		 request.needs_cq_data, plan->wait_obj, plan->min_multi_recv,
		 o->endpoint_type, o->eq, o->cq, o->cq_size, o->selective,
		 o->is_manual, o->ranks, o->provider, o->cpus ?: "");
}

void reuse_note_terms(struct kept *k, const struct session *s)
{
	format_terms(k->terms, sizeof(k->terms), s->options, &s->plan);
	k->cq_entries = plan_cq_entries(&s->plan);
	k->addresses = s->plan.more_addresses;
}

bool reuse_fits(const struct kept *k, const struct options *o,
		const struct endpoint_plan *plan)
{
	const struct fabric_request request = plan_request(plan, o);
	char terms[sizeof(k->terms)];

	format_terms(terms, sizeof(terms), o, plan);
	return k->is_open && !strcmp(terms, k->terms) &&
	       plan_cq_entries(plan) <= k->cq_entries + CQ_HEADROOM / 2 &&
	       plan->more_addresses <= k->addresses &&
	       provider_is_deep_enough(k->fabric.info, o, &request);
}

int reuse_take(struct kept *k, struct session *s)
{
	struct endpoint *e = &s->endpoint;

	k->is_open = false;
	s->fabric = k->fabric;
	s->connection.listener = k->connection.listener;
	if (endpoint_reopen(e, &k->objects, &s->fabric, s->options, &s->plan) ||
	    fabric_check_limits(s->fabric.info, s->options))
		return -1;
	if (s->fabric.av &&
	    endpoint_set_peer(e,
			      s->fabric.addresses[control_peer(&s->control)]))
		return -1;
	return targets_swap(e, &s->fabric, &s->control);
}

static int read_queues(void *session)
{
	return waiter_read(&((struct session *)session)->waiter) < 0 ? -1 : 0;
}

/* verbs cannot cancel a receive, so each rank fills those of the other. */
static int use_up_receives(struct session *s)
{
	struct control_idle idle = {.run = read_queues, .context = s};
	struct endpoint *e = s->peers;
	uint64_t posted[2], owed;

	posted[s->control.rank] = htole64(endpoint_posted_receives(e));
	if (control_all_gather(&s->control, CONTROL_POSTED, posted,
			       sizeof(*posted), NULL))
		return -1;
	owed = le64toh(posted[control_peer(&s->control)]);
	while (owed || e->sends_pending || endpoint_posted_receives(e)) {
		int sent = owed ? endpoint_post_ctrl(e, CTRL_END) : 0;

		if (sent < 0 || (!sent && session_step_within(s, 1)))
			return -1;
		owed -= (uint64_t)sent;
	}
	return control_barrier(&s->control, &idle);
}

int reuse_empty_endpoint(struct session *s, const struct workload_ops *workload,
			 bool *can_stay)
{
	bool must_close = !workload->leaves_endpoint_clean || s->options->raw ||
			  s->control.ranks > 2 || s->fabric.deepened_to;

	if (session_any(s, &must_close))
		return -1;
	*can_stay = !must_close;
	return must_close ? 0 : use_up_receives(s);
}

void reuse_keep(struct kept *k, struct session *s)
{
	k->objects = endpoint_give_up_objects(&s->endpoint);
	k->fabric = s->fabric;
	k->connection = s->connection;
	k->is_open = true;
}

static uint64_t helpers_cpu_ns(void)
{
	uint64_t own_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);

	return excess(clock_ns(CLOCK_PROCESS_CPUTIME_ID), own_ns);
}

bool reuse_await_quiet(void)
{
	for (int i = 0; i < MOST_QUIET_NAPS; i++) {
		uint64_t before_ns = helpers_cpu_ns();

		sleep_until_ns(now_ns() + QUIET_NAP_NS);
		if (excess(helpers_cpu_ns(), before_ns) < QUIET_NAP_NS / 20)
			return true;
	}
	return false;
}

void reuse_close(struct kept *k)
{
	if (!k->is_open)
		return;
	k->is_open = false;
	endpoint_close_objects(&k->objects);
	connection_close(&k->connection);
	fabric_close(&k->fabric);
}
