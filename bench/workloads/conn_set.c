#include <stdlib.h>

#include "support/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/lane.h"
#include "workloads/resources.h"

/* A connection with its own CQ takes a socket and a few more descriptors. */
#define DESCRIPTORS_PER_CONNECTION 8
#define SPARE_DESCRIPTORS 256

static int allocate(struct conn_set *c, struct session *s,
		    const struct conn_set_request *request)
{
	bool needs_many_fds =
		request->own_cqs || s->options->endpoint_type == ENDPOINT_RDM;

	if (c->are_lanes && lanes_allocate(s, request->count))
		return -1;
	c->endpoints = c->are_lanes
			       ? s->lanes
			       : calloc(request->count, sizeof(*c->endpoints));
	if (request->own_domains)
		c->domains = calloc(request->count, sizeof(*c->domains));
	if (!c->endpoints || (request->own_domains && !c->domains))
		return fail(-FI_ENOMEM, "connections");
	return resources_allow_descriptors(
		(uint64_t)request->count *
			(needs_many_fds ? DESCRIPTORS_PER_CONNECTION : 2) +
		request->other_fds + SPARE_DESCRIPTORS);
}

static int open_next(struct conn_set *c, struct session *s,
		     struct endpoint_plan *plan)
{
	struct own_domain *own = c->domains ? &c->domains[c->count] : NULL;

	plan->tag = FIRST_LANE_TAG + c->count;
	if (own && fabric_branch(&own->fabric, &s->fabric, s->options))
		return -1;
	return connection_open(own ? &own->connection : &s->connection,
			       own ? &own->fabric : &s->fabric,
			       &c->endpoints[c->count++], &s->control,
			       s->options, plan);
}

/* Each endpoint of rxm takes some 70 MB, so many could exhaust the node. */
static int open_first(struct conn_set *c, struct session *s,
		      struct endpoint_plan *plan, unsigned count)
{
	struct resources before, after;

	if (resources_read(&before) || open_next(c, s, plan) ||
	    resources_read(&after))
		return -1;
	return resources_check_memory(
		count * growth(before.resident_bytes, after.resident_bytes));
}

int conn_set_open(struct conn_set *c, struct session *s,
		  const struct conn_set_request *request)
{
	const struct options *o = s->options;
	struct endpoint_plan plan =
		session_child_plan(s, request->in_flight, request->own_cqs);

	plan.takes_credits = !is_server(o);
	plan.own_domain = request->own_domains;
	plan.fans_in = request->fans_in && o->endpoint_type == ENDPOINT_RDM;
	if (plan.fans_in && request->own_cqs)
		return unsupported(0, "one rdm endpoint cannot have a CQ for "
				      "each peer");
	c->are_lanes = plan.fans_in && is_server(o);
	c->in_flight = request->in_flight;
	if (allocate(c, s, request) || open_first(c, s, &plan, request->count))
		return -1;
	while (c->count < request->count)
		if (open_next(c, s, &plan))
			return -1;
	s->children = c->endpoints;
	s->child_count = c->count;
	return 0;
}

void conn_set_close(struct conn_set *c)
{
	if (c->are_lanes)
		return;
	for (unsigned i = 0; i < c->count; i++) {
		endpoint_close(&c->endpoints[i]);
		if (c->domains) {
			connection_close(&c->domains[i].connection);
			fabric_close(&c->domains[i].fabric);
		}
	}
	free(c->endpoints);
	free(c->domains);
}

int conn_set_watch(const struct conn_set *c, struct session *s)
{
	for (unsigned i = 0; i < c->count; i++)
		if (!c->endpoints[i].borrows_cqs &&
		    waiter_add_cq(&s->waiter, c->endpoints[i].cqs[0]))
			return -1;
	return 0;
}

/* Returns 1 if no completion is due that would prompt another try. */
static int top_up(const struct conn_set *c, struct endpoint *e, uint64_t *sent)
{
	uint64_t room = c->in_flight - (e->counts.sent - e->counts.received);
	int posted = endpoint_refill(e) ? -1 : endpoint_post(e, (unsigned)room);

	*sent += posted > 0 ? (unsigned)posted : 0;
	return posted < 0 ? -1 : e->counts.sent == e->counts.received;
}

/* An rdm endpoint refuses sends until it has connected. */
static int keep_busy(const struct conn_set *c, struct session *s,
		     struct endpoint *e, uint64_t *sent)
{
	int ret;

	while ((ret = top_up(c, e, sent)) > 0)
		if (session_step_within(s, 0))
			return -1;
	return ret;
}

int conn_set_drive(const struct conn_set *c, struct session *s, unsigned active)
{
	uint64_t sent = 0;

	for (unsigned i = 0; i < active; i++) {
		endpoint_restart_counts(&c->endpoints[i]);
		if (keep_busy(c, s, &c->endpoints[i], &sent))
			return -1;
	}
	while (!s->window.over || s->delivered < sent) {
		struct endpoint *e;

		if (!s->endpoint.touched && session_step(s))
			return -1;
		while ((e = endpoint_take_touched(&s->endpoint)))
			if (s->window.over ? endpoint_refill(e)
					   : keep_busy(c, s, e, &sent))
				return -1;
		s->delivered = s->endpoint.children_received;
	}
	return session_finish(s);
}

/* On the server, an endpoint's `sent` counts its acknowledgements. */
int conn_set_acknowledge(struct endpoint *e)
{
	int posted = endpoint_refill(e) ? -1 : 1;

	while (posted > 0 && e->counts.sent < e->counts.received)
		if ((posted = endpoint_post_ctrl(e, CTRL_CREDIT)) > 0)
			e->counts.sent++;
	return posted < 0 ? -1 : (int)(e->counts.received - e->counts.sent);
}
