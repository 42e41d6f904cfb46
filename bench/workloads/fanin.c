/* Many connections into one receiver, most of them idle if asked. */
#include <errno.h>
#include <fcntl.h>

#include "core/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/resources.h"
#include "workloads/workload.h"

struct fanin {
	struct crowd crowd;
	uint64_t grown_bytes;
};

/* Opened before the connections, which get the high numbers; open until exit.
 */
static int open_unrelated(uint64_t count)
{
	for (uint64_t i = 0; i < count; i++)
		if (open("/dev/null", O_RDONLY | O_CLOEXEC) < 0)
			return fail(-errno, "opening unrelated descriptors");
	return 0;
}

static int fanin_open(struct session *s)
{
	const struct options *o = s->options;
	struct fanin *f = s->state;
	struct usage before, after;

	if (usage_allow_descriptors(o->idle_fds + 1024) ||
	    open_unrelated(o->idle_fds) || usage_read(&before) ||
	    crowd_open(&f->crowd, s, (unsigned)o->connections,
		       (unsigned)min_u64(o->window, CROWD_MAX_WINDOW),
		       o->cq == CQ_PER_CONNECTION) ||
	    usage_read(&after))
		return -1;
	f->grown_bytes = after.resident_bytes -
			 min_u64(after.resident_bytes, before.resident_bytes);
	return crowd_watch(&f->crowd, s);
}

static int fanin_client(struct session *s)
{
	const struct fanin *f = s->state;
	unsigned active = (unsigned)min_u64(s->options->active, f->crowd.count);
	uint64_t squares = 0;

	if (crowd_drive(&f->crowd, s, active))
		return -1;
	for (const struct link *l = f->crowd.links; l < f->crowd.links + active;
	     l++)
		squares += l->counts.received * l->counts.received;
	session_note(s, "active", active);
	session_note(s, "sum_of_squares", squares);
	return 0;
}

static int fanin_server(struct session *s)
{
	const struct fanin *f = s->state;

	while (!s->link.counts.ended) {
		struct link *l;

		if (session_turn(s))
			return -1;
		/* A link that still owes answers has sends pending, and is
		 * touched again. */
		while ((l = link_take_touched(&s->link)))
			if (crowd_acknowledge(l) < 0)
				return -1;
	}
	session_note(s, "connection_bytes", f->grown_bytes);
	return session_finish(s);
}

static void fanin_adjust(struct link_plan *plan, const struct options *o)
{
	plan->children_entries = o->connections * 2 * CROWD_MAX_WINDOW;
}

static void fanin_close(struct session *s)
{
	crowd_close(&((struct fanin *)s->state)->crowd);
}

const struct workload_ops workload_fanin = {
	.name = "fanin",
	.summary = "--connections into one receiver",
	.transfer = TRANSFER_SEND,
	.needs_connections = true,
	.state_size = sizeof(struct fanin),
	.open = fanin_open,
	.close = fanin_close,
	.client = fanin_client,
	.server = fanin_server,
	.adjust = fanin_adjust,
};
