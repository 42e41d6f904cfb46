/*
 * The address vector. The client inserts --addresses one by one, and removes
 * them again; a "message" is one of each. Nothing is sent to them.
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
	struct name *names;
	fi_addr_t *addresses;
};

static int av_client(struct session *s)
{
	const struct av *av = s->state;
	uint64_t insert_ns = 0, remove_ns = 0;

	for (uint64_t start = now_ns(); !s->window.over;) {
		uint64_t inserted, removed;

		for (uint64_t i = 0; i < count; i++)
			if (name_insert(&s->fabric, &av->names[i],
					&av->addresses[i]))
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

/* Makes this rank's own name into another, by its port. */
static int vary(struct name *name, uint32_t format, unsigned number)
{
	const uint16_t port = htons((uint16_t)number);

	if (format == FI_SOCKADDR || format == FI_SOCKADDR_IN ||
	    format == FI_SOCKADDR_IN6) {
		/* IPv6 has its port in the same place. */
		memcpy(name->bytes + offsetof(struct sockaddr_in, sin_port),
		       &port, sizeof(port));
		return 0;
	}
	if (count == 1)
		return 0;
	return unsupported(0, "av can make up only sockets' addresses; with "
			      "this provider, use --set addresses=1");
}

static int av_open(struct session *s)
{
	struct av *av = s->state;

	av->names = calloc(count, sizeof(*av->names));
	av->addresses = calloc(count, sizeof(*av->addresses));
	if (!av->names || !av->addresses)
		return fail(-FI_ENOMEM, "addresses");
	for (unsigned i = 0; i < count; i++)
		if (name_of(&s->endpoint.ep->fid, &av->names[i]) ||
		    vary(&av->names[i], s->fabric.info->addr_format, i + 1))
			return -1;
	return 0;
}

static void av_close(struct session *s)
{
	const struct av *av = s->state;

	free(av->names);
	free(av->addresses);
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
