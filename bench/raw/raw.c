/* Choosing a transport and setting it up. */
#include <netdb.h>
#include <stdlib.h>

#include "core/outcome.h"
#include "raw/objects.h"
#include "raw/raw.h"

static const struct {
	const char *provider;
	const struct transport_ops *ops;
} transports[] = {
	{"tcp", &transport_tcp},
	{"net", &transport_tcp},
	{"sockets", &transport_tcp},
	{"verbs", &transport_verbs},
};

/* A process has one trial. */
static const struct transport_ops *transport;
static struct raw raw;

/* What lies beneath the provider, whatever is layered on it. */
static const struct transport_ops *find_transport(const char *provider)
{
	size_t length = strcspn(provider, ";");

	for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
		if (strlen(transports[i].provider) == length &&
		    !strncmp(transports[i].provider, provider, length))
			return transports[i].ops;
	return NULL;
}

static int check_cell(const struct session *s)
{
	const struct options *o = s->options;

	if (!transport)
		return unsupported(0, "raw has nothing in place of provider %s",
				   o->provider);
	if (o->eq != EQ_OFF || o->cq != CQ_SHARED)
		return unsupported(0, "raw has one CQ and no EQ");
	if (wait_find(o->wait) == &wait_epoll_naive)
		return unsupported(0, "raw has no fi_trywait to leave out");
	if (s->plan.transfer != TRANSFER_SEND && !transport->register_memory)
		return unsupported(0, "%s has no RMA", transport->name);
	return 0;
}

int ring_open(struct ring *ring, size_t least)
{
	size_t size = 1;

	while (size < least)
		size *= 2;
	*ring = (struct ring){calloc(size, sizeof(*ring->entries)), 0, 0,
			      size - 1};
	return ring->entries ? 0 : fail(-FI_ENOMEM, "a queue");
}

int raw_resolve_source(const struct raw *r, struct sockaddr_storage *address)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
	int ret = getaddrinfo(r->source, "0", &hints, &found);

	if (ret)
		return fail(0, "cannot resolve %s: %s", r->source,
			    gai_strerror(ret));
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

int raw_swap_address(struct raw *r, struct sockaddr_storage *address)
{
	struct session *s = r->session;

	return is_server(s->options)
		       ? control_send(&s->control, address, sizeof(*address))
		       : control_recv(&s->control, address, sizeof(*address));
}

int raw_open_link(struct raw *r)
{
	struct session *s = r->session;
	struct link *l = &s->link;

	if (link_prepare(l, s->options, &s->plan) ||
	    memory_open(&l->memory, &s->fabric, l->size, FI_RMA, 0))
		return -1;
	link_assign_buffers(l);
	return link_refill(l);
}

int raw_connect(struct session *s, const char *source)
{
	const struct memory *m = &s->link.memory;
	struct rma_target own;

	/* The floor of a tagged stream is a plain one. */
	if (s->plan.transfer == TRANSFER_TAGGED)
		s->plan.transfer = TRANSFER_SEND;
	transport = find_transport(s->options->provider);
	raw = (struct raw){.session = s, .source = source, .fd = -1};
	if (check_cell(s) || ring_open(&raw.completions, 2 * s->plan.depth))
		return -1;
	raw_make_objects(&raw, transport);
	if (transport->connect(&raw))
		return -1;
	own = (struct rma_target){(uintptr_t)m->tx, (uintptr_t)m->rx,
				  fi_mr_key(m->mr)};
	if (connection_swap_targets(&s->link, &s->control, own))
		return -1;
	return waiter_open(&s->waiter, &s->fabric, &s->link, s->options);
}

void raw_write_info(struct json *j)
{
	if (!transport)
		return;
	json_open_object(j, "info");
	json_string(j, "provider", transport->name);
	json_close_object(j);
}
