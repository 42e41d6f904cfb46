#include <stdlib.h>

#include "support/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/resources.h"

/* A connection with its own CQ takes a socket and a few more descriptors. */
#define DESCRIPTORS_PER_CONNECTION 8
#define SPARE_DESCRIPTORS 256

int conn_set_open(struct conn_set *c, struct session *s, unsigned count,
		  unsigned in_flight, bool own_cqs, uint64_t other_fds)
{
	struct endpoint_plan plan = session_child_plan(s, in_flight, own_cqs);

	plan.takes_credits = !is_server(s->options);
	c->in_flight = in_flight;
	c->endpoints = calloc(count, sizeof(*c->endpoints));
	if (!c->endpoints)
		return fail(-FI_ENOMEM, "connections");
	if (resources_allow_descriptors(
		    (uint64_t)count *
			    (own_cqs ? DESCRIPTORS_PER_CONNECTION : 2) +
		    other_fds + SPARE_DESCRIPTORS))
		return -1;
	while (c->count < count)
		if (connection_open(&s->connection, &s->fabric,
				    &c->endpoints[c->count++], &s->control,
				    s->options, &plan))
			return -1;
	s->children = c->endpoints;
	s->child_count = count;
	return 0;
}

void conn_set_close(struct conn_set *c)
{
	for (unsigned i = 0; i < c->count; i++)
		endpoint_close(&c->endpoints[i]);
	free(c->endpoints);
}

int conn_set_watch(const struct conn_set *c, struct session *s)
{
	for (unsigned i = 0; i < c->count; i++)
		if (!c->endpoints[i].borrows_cqs &&
		    waiter_add_cq(&s->waiter, c->endpoints[i].cqs[0]))
			return -1;
	return 0;
}

static int top_up(const struct conn_set *c, struct endpoint *e, uint64_t *sent)
{
	uint64_t room = c->in_flight - (e->counts.sent - e->counts.received);
	int posted = endpoint_refill(e) ? -1 : endpoint_post(e, (unsigned)room);

	*sent += posted > 0 ? (unsigned)posted : 0;
	return posted < 0 ? -1 : 0;
}

int conn_set_drive(const struct conn_set *c, struct session *s, unsigned active)
{
	uint64_t sent = 0;

	for (unsigned i = 0; i < active; i++) {
		endpoint_restart_counts(&c->endpoints[i]);
		if (top_up(c, &c->endpoints[i], &sent))
			return -1;
	}
	while (!s->window.over || s->delivered < sent) {
		struct endpoint *e;

		if (session_step(s))
			return -1;
		s->delivered = s->endpoint.children_received;
		while ((e = endpoint_take_touched(&s->endpoint)))
			if (s->window.over ? endpoint_refill(e)
					   : top_up(c, e, &sent))
				return -1;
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
