/* Choosing a transport and setting it up. */
#include "raw/raw.h"
#include "fabric/address.h"
#include "fabric/targets.h"
#include "ops/ops.h"
#include "raw/objects.h"
#include "support/outcome.h"

extern const struct transport_ops transport_tcp, transport_verbs;

static const struct {
	const char *provider;
	const struct transport_ops *ops;
} transports[] = {
	{"tcp", &transport_tcp},
	{"net", &transport_tcp},
	{"sockets", &transport_tcp},
	{"verbs", &transport_verbs},
};

/* These are static, since a process runs only one trial. */
static const struct transport_ops *transport;
static struct raw raw;

/* Finds what lies beneath the provider, whatever is layered on it. */
static const struct transport_ops *find_transport(const char *provider)
{
	size_t length = strcspn(provider, ";");

	for (size_t i = 0; i < ARRAY_SIZE(transports); i++)
		if (strlen(transports[i].provider) == length &&
		    !strncmp(transports[i].provider, provider, length))
			return transports[i].ops;
	return NULL;
}

static int check_cell(const struct session *s, const struct wait_ops *wait)
{
	const struct options *o = s->options;

	if (!transport)
		return unsupported(0, "raw has nothing in place of provider %s",
				   o->provider);
	if (o->eq != EQ_OFF || o->cq != CQ_SHARED)
		return unsupported(0, "raw has one CQ and no EQ");
	if (s->plan.transfer->check || o->directed || o->cq_size || !o->size)
		return unsupported(0, "raw has no atomics, iovs, directed "
				      "receives, CQ size or empty messages");
	if (wait->skips_trywait)
		return unsupported(0, "raw has no fi_trywait to leave out");
	if ((s->plan.transfer->caps & FI_RMA) && !transport->register_memory)
		return unsupported(0, "%s has no RMA", transport->name);
	return 0;
}

int raw_connect(struct session *s, const struct wait_ops *wait,
		const char *source)
{
	const struct memory *m = &s->endpoint.memory;
	struct rma_target own;

	/* The floor of a tagged stream is a plain one. */
	if (s->plan.transfer == &transfer_tagged)
		s->plan.transfer = &transfer_send;
	if (!source[0])
		return address_refuse_interface(s->options->address);
	transport = find_transport(s->options->provider);
	raw = (struct raw){.session = s, .source = source, .fd = -1};
	if (check_cell(s, wait) ||
	    ring_open(&raw.completions, 2 * s->plan.depth))
		return -1;
	raw_make_objects(&raw, transport);
	if (transport->connect(&raw))
		return -1;
	own = (struct rma_target){(uintptr_t)m->tx, (uintptr_t)m->rx,
				  fi_mr_key(m->mr)};
	return targets_swap_plain(&s->endpoint, &s->control, own);
}

void raw_write_info(struct json *j)
{
	if (!transport)
		return;
	json_open_object(j, "info");
	json_string(j, "provider", transport->name);
	json_close_object(j);
}
