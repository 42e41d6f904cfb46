/*
 * With wrapper.c, a small library for the tests to patch. It hands each call
 * to the real libfabric, and has a little of what a provider has: a structure,
 * a wire format, a pool, a protocol for large messages, and an error path.
 */
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#include <stdlib.h>

#define LAYER_VERSION 1
#define TAG_ON_THE_WIRE(tag) (tag)
#define EAGER_LIMIT 16384

void *meddle_next(const char *name);

struct layer_counts {
	long sent;
	long injected;
};

struct entry {
	struct entry *next;
	char room[120];
};

static struct fi_ops_fabric real_fabric, our_fabric;
static struct fi_ops_domain real_domain, our_domain;
static struct fi_ops real_ep, our_ep;
static struct fi_ops_msg real_msg, our_msg;
static struct fi_ops_tagged real_tagged, our_tagged;
/* Other files could use these, so the compiler keeps all that touches them. */
struct layer_counts layer_counts;
struct entry *layer_pool, *layer_in_use;
long *layer_state;

/* An entry that is never put back stays reachable, as in libfabric's pools. */
static void take_entry(void)
{
	struct entry *entry = layer_pool ? layer_pool : malloc(sizeof(*entry));

	if (!entry)
		abort();
	layer_pool = NULL;
	entry->next = layer_in_use;
	layer_in_use = entry;
}

static void put_entry(void)
{
	layer_pool = layer_in_use;
	layer_in_use = layer_pool->next;
}

static ssize_t layer_sendv(struct fid_ep *ep, const struct iovec *iov,
			   void **desc, size_t count, fi_addr_t to,
			   void *context)
{
	layer_counts.sent++;
	return real_msg.sendv(ep, iov, desc, count, to, context);
}

static ssize_t layer_inject(struct fid_ep *ep, const void *buf, size_t len,
			    fi_addr_t to)
{
	ssize_t ret;

	take_entry();
	ret = real_msg.inject(ep, buf, len, to);
	put_entry();
	layer_counts.injected++;
	return ret;
}

static ssize_t layer_tsend(struct fid_ep *ep, const void *buf, size_t len,
			   void *desc, fi_addr_t to, uint64_t tag,
			   void *context)
{
	if (len > EAGER_LIMIT)
		layer_counts.sent += 2;
	return real_tagged.send(ep, buf, len, desc, to, TAG_ON_THE_WIRE(tag),
				context);
}

static ssize_t layer_trecv(struct fid_ep *ep, void *buf, size_t len, void *desc,
			   fi_addr_t from, uint64_t tag, uint64_t ignore,
			   void *context)
{
	return real_tagged.recv(ep, buf, len, desc, from, TAG_ON_THE_WIRE(tag),
				ignore, context);
}

static int layer_close(struct fid *fid)
{
	int ret = real_ep.close(fid);

	if (ret)
		return -FI_EBUSY;
	free(layer_state);
	layer_state = NULL;
	return 0;
}

static int layer_endpoint(struct fid_domain *domain, struct fi_info *info,
			  struct fid_ep **ep, void *context)
{
	int ret = real_domain.endpoint(domain, info, ep, context);

	if (ret)
		return ret;
	if (!layer_state)
		layer_state = calloc(8, sizeof(*layer_state));
	our_ep = real_ep = *(*ep)->fid.ops;
	our_ep.close = layer_close;
	(*ep)->fid.ops = &our_ep;
	our_msg = real_msg = *(*ep)->msg;
	our_msg.sendv = layer_sendv;
	our_msg.inject = layer_inject;
	(*ep)->msg = &our_msg;
	our_tagged = real_tagged = *(*ep)->tagged;
	our_tagged.send = layer_tsend;
	our_tagged.recv = layer_trecv;
	(*ep)->tagged = &our_tagged;
	return 0;
}

static int layer_domain(struct fid_fabric *fabric, struct fi_info *info,
			struct fid_domain **domain, void *context)
{
	int ret = real_fabric.domain(fabric, info, domain, context);

	if (ret)
		return ret;
	our_domain = real_domain = *(*domain)->ops;
	our_domain.endpoint = layer_endpoint;
	(*domain)->ops = &our_domain;
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	__typeof__(fi_fabric) *real = meddle_next("fi_fabric");
	int ret = real(attr, fabric, context);

	if (ret)
		return ret;
	our_fabric = real_fabric = *(*fabric)->ops;
	our_fabric.domain = layer_domain;
	(*fabric)->ops = &our_fabric;
	return 0;
}
