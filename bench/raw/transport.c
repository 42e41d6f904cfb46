/* What every transport needs as it connects. */
#include <netdb.h>
#include <stdlib.h>

#include "raw/transport.h"
#include "support/outcome.h"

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
		       ? control_send(&s->control, FIRST_CLIENT_RANK,
				      CONTROL_ADDRESS, address,
				      sizeof(*address))
		       : control_recv(&s->control, SERVER_RANK, CONTROL_ADDRESS,
				      address, sizeof(*address));
}

int raw_open_endpoint(struct raw *r)
{
	struct session *s = r->session;
	struct endpoint *e = &s->endpoint;
	const struct memory_request request = {
		.size = s->options->size,
		.buffers = s->options->buffers,
		.receives = s->plan.depth,
		.is_target = true,
	};

	if (endpoint_prepare(e, s->options, &s->plan) ||
	    memory_open(&e->memory, &s->fabric, &request))
		return -1;
	endpoint_assign_buffers(e);
	return endpoint_refill(e);
}
