/* Many connections into one receiver, most of them idle if asked. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/outcome.h"
#include "workloads/conn_set.h"
#include "workloads/resources.h"
#include "workloads/workload.h"

static uint64_t connections, most_active, idle_fds;

struct fanin {
	struct conn_set connections;
	uint64_t grown_bytes;
	int *unrelated;
	uint64_t unrelated_count;
};

/* Opens idle descriptors, so that the connections get high numbers. */
static int open_unrelated(struct fanin *f)
{
	f->unrelated = calloc(idle_fds + 1, sizeof(*f->unrelated));
	if (!f->unrelated)
		return fail(-FI_ENOMEM, "unrelated descriptors");
	/* With threads, each doubling of the table waits out an RCU period. */
	if (idle_fds)
		close(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, (int)idle_fds));
	while (f->unrelated_count < idle_fds) {
		int fd = f->unrelated_count
				 ? fcntl(f->unrelated[0], F_DUPFD_CLOEXEC, 0)
				 : open("/dev/null", O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			return fail(-errno, "opening unrelated descriptors");
		f->unrelated[f->unrelated_count++] = fd;
	}
	return 0;
}

static int fanin_open(struct session *s)
{
	const struct options *o = s->options;
	struct fanin *f = s->state;
	const struct conn_set_request request = {
		.count = (unsigned)connections,
		.in_flight =
			(unsigned)min_u64(o->in_flight, CONN_SET_MAX_IN_FLIGHT),
		.own_cqs = o->cq == CQ_PER_CONNECTION,
		.fans_in = true,
		.other_fds = idle_fds,
	};
	struct resources before, after;

	if (resources_allow_descriptors(idle_fds + 1024) || open_unrelated(f) ||
	    resources_read(&before) ||
	    conn_set_open(&f->connections, s, &request) ||
	    resources_read(&after))
		return -1;
	f->grown_bytes = growth(before.resident_bytes, after.resident_bytes);
	return conn_set_watch(&f->connections, s);
}

static int fanin_client(struct session *s)
{
	const struct fanin *f = s->state;
	unsigned active = (unsigned)min_u64(most_active, f->connections.count);
	uint64_t squares = 0;

	if (conn_set_drive(&f->connections, s, active))
		return -1;
	for (const struct endpoint *e = f->connections.endpoints;
	     e < f->connections.endpoints + active; e++)
		squares += e->counts.received * e->counts.received;
	session_count(s, "active", active);
	session_count(s, "sum_of_squares", squares);
	return 0;
}

/* A child that owes credits is touched again only if it has a send pending. */
static int acknowledge(struct session *s, struct endpoint *e)
{
	int owed;

	while ((owed = conn_set_acknowledge(e)) > 0 && !e->sends_pending)
		if (session_step_within(s, 0))
			return -1;
	return owed < 0 ? -1 : 0;
}

static int fanin_server(struct session *s)
{
	const struct fanin *f = s->state;

	while (!s->endpoint.counts.ended) {
		struct endpoint *e;

		if (session_step(s))
			return -1;
		while ((e = endpoint_take_touched(&s->endpoint)))
			if (acknowledge(s, e))
				return -1;
	}
	session_count(s, "connection_bytes", f->grown_bytes);
	return session_finish(s);
}

static void fanin_adjust(struct endpoint_plan *plan, const struct options *o)
{
	plan->children_entries = connections * 2 * CONN_SET_MAX_IN_FLIGHT;
	if (o->endpoint_type != ENDPOINT_RDM)
		return;
	/* The receiver has one endpoint, and tells its peers apart by tag. */
	plan->transfer = &transfer_tagged;
	plan->more_addresses = connections;
	if (is_server(o))
		plan->lanes_depth = connections * CONN_SET_MAX_IN_FLIGHT;
}

static void fanin_close(struct session *s)
{
	struct fanin *f = s->state;

	conn_set_close(&f->connections);
	while (f->unrelated_count)
		close(f->unrelated[--f->unrelated_count]);
	free(f->unrelated);
}

static const struct option_spec options[] = {
	{
		.name = "connections",
		.kind = OPTION_COUNT,
		.value = &connections,
		.fallback = "16",
		.help = "the connections into the receiver",
		.min = 1,
		.max = MAX_CONNECTIONS,
		.has_flag = true,
	},
	{
		.name = "active",
		.kind = OPTION_COUNT,
		.value = &most_active,
		.fallback = "1000",
		.help = "the most connections that carry traffic",
		.min = 1,
		.max = MAX_CONNECTIONS,
	},
	{
		.name = "idle-fds",
		.kind = OPTION_COUNT,
		.value = &idle_fds,
		.fallback = "0",
		.help = "the unrelated descriptors to hold open",
		.max = 100000,
	},
	{0},
};

static const struct metric_spec metrics[] = {
	{
		.name = "bytes_per_connection",
		.unit = "bytes",
		.help = "the growth of the receiver's resident memory, for "
			"each connection",
		.formula = "connection_bytes / axis_connections",
		.is_count = true,
		.resolution = 4096,
	},
	{
		.name = "fairness",
		.unit = "index",
		.help = "Jain's index over the active connections: 1 if all "
			"got as much",
		.formula =
			"messages * messages / max(1, active * sum_of_squares)",
		.more_is_better = true,
		.is_count = true,
		.resolution = 0.01,
	},
	{0},
};

const struct workload_ops workload_fanin = {
	.name = "fanin",
	.summary = "--connections into one receiver",
	.transfer = &transfer_send,
	.uses = USES_IN_FLIGHT,
	.options = options,
	.metrics = metrics,
	.max_in_flight = CONN_SET_MAX_IN_FLIGHT,
	.has_own_cqs = true,
	.endpoints = NEEDS_SEVERAL,
	.state_size = sizeof(struct fanin),
	.open = fanin_open,
	.close = fanin_close,
	.client = fanin_client,
	.server = fanin_server,
	.adjust = fanin_adjust,
};
