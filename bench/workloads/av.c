/*
 * The address vector. The client inserts --addresses one by one, and removes
 * them again; a "message" is one of each. Nothing is sent to them. Each round
 * has new ones, as a server's clients do, so an entry that is never freed
 * shows.
 */
#include <netinet/in.h>
#include <stdlib.h>

#include "fabric/names.h"
#include "support/outcome.h"
#include "workloads/workload.h"

/* The ports up to this lie below Linux's ephemeral ones, which peers have. */
#define MAX_ADDRESSES 30000

static uint64_t count;

struct av {
	struct name name; /* this rank's own, with the last port put in */
	bool has_port;
	uint64_t inserted;
	fi_addr_t *addresses;
};

static int insert_next(struct session *s, struct av *av, fi_addr_t *address)
{
	const uint16_t port =
		htons((uint16_t)(av->inserted++ % MAX_ADDRESSES + 1));

	/* IPv6 has its port in the same place. */
	if (av->has_port)
		memcpy(av->name.bytes + offsetof(struct sockaddr_in, sin_port),
		       &port, sizeof(port));
	return name_insert(&s->fabric, &av->name, address);
}

static int av_client(struct session *s)
{
	struct av *av = s->state;
	uint64_t insert_ns = 0, remove_ns = 0;

	for (uint64_t start = now_ns(); !s->window.over;) {
		uint64_t inserted, removed;

		for (uint64_t i = 0; i < count; i++)
			if (insert_next(s, av, &av->addresses[i]))
				return -1;
		inserted = now_ns();
		for (uint64_t i = 0; i < count; i++)
			if (name_remove(&s->fabric, av->addresses[i]))
				return -1;
		removed = now_ns();
		insert_ns += inserted - start;
		remove_ns += removed - inserted;
		s->delivered += count;
		window_check(&s->window, start = removed, s->delivered);
	}
	session_count(s, "insert_ns", insert_ns);
	session_count(s, "remove_ns", remove_ns);
	return session_finish(s);
}

static int av_open(struct session *s)
{
	const uint32_t format = s->fabric.info->addr_format;
	struct av *av = s->state;

	av->has_port = format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
		       format == FI_SOCKADDR_IN6;
	if (!av->has_port && count > 1)
		return unsupported(0,
				   "av can make up only sockets' addresses; "
				   "with this provider, use --set addresses=1");
	av->addresses = calloc(count, sizeof(*av->addresses));
	if (!av->addresses)
		return fail(-FI_ENOMEM, "addresses");
	return name_of(&s->endpoint.ep->fid, &av->name);
}

static void av_close(struct session *s)
{
	free(((struct av *)s->state)->addresses);
}

static void av_adjust(struct endpoint_plan *plan, const struct options *o)
{
	if (!is_server(o))
		plan->more_addresses = count;
}

static const struct option_spec options[] = {
	{
		.name = "addresses",
		.kind = OPTION_COUNT,
		.value = &count,
		.fallback = "64",
		.help = "the addresses to insert before removing any",
		.min = 1,
		.max = MAX_ADDRESSES,
	},
	{0},
};

static const struct metric_spec metrics[] = {
	{
		.name = "av_insert_us",
		.unit = "µs",
		.help = "the mean time of one fi_av_insert",
		.formula = "per_message(insert_ns / 1000)",
	},
	{
		.name = "av_remove_us",
		.unit = "µs",
		.help = "the mean time of one fi_av_remove",
		.formula = "per_message(remove_ns / 1000)",
	},
	{0},
};

const struct workload_ops workload_av = {
	.name = "av",
	.summary = "insert --addresses, and remove them again",
	.transfer = &transfer_send,
	.options = options,
	.metrics = metrics,
	.endpoints = NEEDS_RDM,
	.takes_turns = true,
	.state_size = sizeof(struct av),
	.open = av_open,
	.close = av_close,
	.client = av_client,
	.server = session_finish,
	.adjust = av_adjust,
};
