/*
 * Preloaded over a real libfabric, this plants the fault that SPOIL names in
 * each untagged message of 1,000 to 1,100 bytes. Scenarios must find it.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct fi_ops_fabric real_fabric, our_fabric;
static struct fi_ops_domain real_domain, our_domain;
static struct fi_ops_msg real_msg, our_msg;
static struct fi_ops_cq real_cq, our_cq;

/* This completion is to come once more. */
static struct fi_cq_data_entry again;
static struct fid_cq *again_on;

/* This send waits for the next to overtake it, or else for a read of the CQ. */
static struct held_send {
	struct fid_ep *ep;
	const void *buf;
	size_t len;
	void *desc, *context;
} held;
static pthread_mutex_t holding = PTHREAD_MUTEX_INITIALIZER;

/* Lets the held send go, and holds another or none. */
static void hold(struct held_send next)
{
	pthread_mutex_lock(&holding);
	if (held.ep)
		real_msg.send(held.ep, held.buf, held.len, held.desc, 0,
			      held.context);
	held = next;
	pthread_mutex_unlock(&holding);
}

static bool strikes(const char *fault, size_t length)
{
	const char *planted = getenv("SPOIL");

	return length >= 1000 && length <= 1100 && planted &&
	       !strcmp(planted, fault);
}

static ssize_t spoiled_send(struct fid_ep *ep, const void *buf, size_t len,
			    void *desc, fi_addr_t to, void *context)
{
	static void *volatile leaked;
	ssize_t ret;

	if (strikes("byte", len))
		((char *)buf)[len / 2] ^= 1;
	if (strikes("leak", len) && (leaked = malloc(8192)))
		memset(leaked, 1, 8192);
	if (strikes("crash", len))
		raise(SIGSEGV);
	while (strikes("hang", len))
		pause();
	if (strikes("order", len) && !held.ep) {
		hold((struct held_send){ep, buf, len, desc, context});
		return 0;
	}
	ret = real_msg.send(ep, buf, len, desc, to, context);
	hold((struct held_send){0});
	return ret;
}

static ssize_t spoiled_read(struct fid_cq *cq, void *buf, size_t count)
{
	struct fi_cq_data_entry *entry = buf;
	ssize_t ret;

	(void)count;
	hold((struct held_send){0});
	if (again_on == cq) {
		*entry = again;
		again_on = NULL;
		return 1;
	}
	ret = real_cq.read(cq, buf, 1);
	if (ret != 1 || !(entry->flags & FI_RECV))
		return ret;
	if (strikes("lost", entry->len))
		return -FI_EAGAIN;
	if (strikes("doubled", entry->len)) {
		again = *entry;
		again_on = cq;
	}
	entry->len -= strikes("length", entry->len);
	return 1;
}

static int spoiled_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr,
			   struct fid_cq **cq, void *context)
{
	int ret = real_domain.cq_open(domain, attr, cq, context);

	if (ret)
		return ret;
	our_cq = real_cq = *(*cq)->ops;
	our_cq.read = spoiled_read;
	(*cq)->ops = &our_cq;
	return 0;
}

static int spoiled_endpoint(struct fid_domain *domain, struct fi_info *info,
			    struct fid_ep **ep, void *context)
{
	int ret = real_domain.endpoint(domain, info, ep, context);

	if (ret)
		return ret;
	our_msg = real_msg = *(*ep)->msg;
	our_msg.send = spoiled_send;
	(*ep)->msg = &our_msg;
	return 0;
}

static int spoiled_domain(struct fid_fabric *fabric, struct fi_info *info,
			  struct fid_domain **domain, void *context)
{
	int ret = real_fabric.domain(fabric, info, domain, context);

	if (ret)
		return ret;
	our_domain = real_domain = *(*domain)->ops;
	our_domain.endpoint = spoiled_endpoint;
	our_domain.cq_open = spoiled_cq_open;
	(*domain)->ops = &our_domain;
	return 0;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	__typeof__(fi_fabric) *real = dlsym(RTLD_NEXT, "fi_fabric");
	int ret = real(attr, fabric, context);

	if (ret)
		return ret;
	our_fabric = real_fabric = *(*fabric)->ops;
	our_fabric.domain = spoiled_domain;
	(*fabric)->ops = &our_fabric;
	return 0;
}
