#include <stdlib.h>

#include "core/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/resources.h"

/* A socket, and for a CQ of its own a few more. */
#define DESCRIPTORS_PER_LINK 8
#define SPARE_DESCRIPTORS 256

int crowd_open(struct crowd *c, struct session *s, unsigned count,
	       unsigned window, bool own_cqs)
{
	struct link_plan plan = session_child_plan(s, window, own_cqs);

	c->window = window;
	c->links = calloc(count, sizeof(*c->links));
	if (!c->links)
		return fail(-FI_ENOMEM, "connections");
	if (usage_allow_descriptors(
		    (uint64_t)count * (own_cqs ? DESCRIPTORS_PER_LINK : 2) +
		    s->options->idle_fds + SPARE_DESCRIPTORS))
		return -1;
	while (c->count < count)
		if (connection_open(&s->connection, &s->fabric,
				    &c->links[c->count++], &s->control,
				    s->options, &plan))
			return -1;
	s->children = c->links;
	s->child_count = count;
	return 0;
}

void crowd_close(struct crowd *c)
{
	for (unsigned i = 0; i < c->count; i++)
		link_close(&c->links[i]);
	free(c->links);
}

int crowd_watch(const struct crowd *c, struct session *s)
{
	for (unsigned i = 0; i < c->count; i++)
		if (!c->links[i].borrows_cqs &&
		    waiter_add_cq(&s->waiter, c->links[i].cqs[0]))
			return -1;
	return 0;
}

static int top_up(const struct crowd *c, struct link *l, uint64_t *sent)
{
	uint64_t room = c->window - (l->counts.sent - l->counts.received);
	int posted = link_refill(l) ? -1 : link_post(l, (unsigned)room);

	*sent += posted > 0 ? (unsigned)posted : 0;
	return posted < 0 ? -1 : 0;
}

int crowd_drive(const struct crowd *c, struct session *s, unsigned active)
{
	uint64_t sent = 0;

	s->link.children_received = 0;
	for (unsigned i = 0; i < active; i++) {
		link_restart_counts(&c->links[i]);
		if (top_up(c, &c->links[i], &sent))
			return -1;
	}
	while (!s->window.over || s->delivered < sent) {
		struct link *l;

		if (session_turn(s))
			return -1;
		s->delivered = s->link.children_received;
		while ((l = link_take_touched(&s->link)))
			if (s->window.over ? link_refill(l)
					   : top_up(c, l, &sent))
				return -1;
	}
	return session_finish(s);
}

/* On the server, a link's `sent` counts its acknowledgements. */
int crowd_acknowledge(struct link *l)
{
	int posted = link_refill(l) ? -1 : 1;

	while (posted > 0 && l->counts.sent < l->counts.received)
		if ((posted = link_post_note(l, NOTE_CREDIT)) > 0)
			l->counts.sent++;
	return posted < 0 ? -1 : (int)(l->counts.received - l->counts.sent);
}
