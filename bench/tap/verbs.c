/*
 * Counts the work that libfabric gives a device. Posting and polling are inline
 * functions that call through the context's ops table and have no symbol, so
 * the table is patched when the context's first CQ is created.
 */
#include "tap/verbs.h"

#if __has_include(<infiniband/verbs.h>)

#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
#define ADD(counter, n) __atomic_fetch_add(&(counter), n, __ATOMIC_RELAXED)
#define COUNT(name, n) ADD(seen.counts.name, n)
#define COLD __attribute__((noinline, cold))
#define likely(x) __builtin_expect(!!(x), 1)
#define MAX_DRIVERS 64
/* Room for every opcode below 16, with each of the five send flags. */
#define FLAG_BITS 5
#define KINDS (16 << FLAG_BITS)

static struct tap_verbs seen;

/*
 * Nearly every post is one request with one piece. That costs only two
 * additions here, and fabdiff_tap_read() sorts them into the named counts.
 */
static struct {
	uint64_t requests[KINDS], bytes[KINDS];
} lone;

/* Entries are only ever added, so readers need no lock. */
static struct driver {
	struct ibv_context *context;
	struct ibv_context_ops ops;
} drivers[MAX_DRIVERS];
static pthread_mutex_t drivers_lock = PTHREAD_MUTEX_INITIALIZER;

/* Only a context that is in the table can reach the hooks. */
static const struct ibv_context_ops *real_ops(const struct ibv_context *context)
{
	const struct driver *driver = drivers;

	while (driver->context != context)
		driver++;
	return &driver->ops;
}

/*
 * Finds libibverbs' own symbol. dlsym() alone could find that of the 1.0 ABI,
 * or miss a library that a provider loaded.
 */
static void *real_symbol(void **cache, const char *name, const char *version)
{
	void *symbol = __atomic_load_n(cache, __ATOMIC_RELAXED);

	if (!symbol) {
		symbol = dlvsym(dlopen("libibverbs.so.1", RTLD_LAZY), name,
				version);
		__atomic_store_n(cache, symbol, __ATOMIC_RELAXED);
	}
	return symbol;
}

#define REAL(function, version)                                                \
	({                                                                     \
		static void *cache;                                            \
		(__typeof__(function) *)real_symbol(&cache, #function,         \
						    version);                  \
	})

static void read_attributes(struct ibv_qp *qp)
{
	int mask = IBV_QP_CAP | IBV_QP_MIN_RNR_TIMER | IBV_QP_RNR_RETRY |
		   IBV_QP_RETRY_CNT | IBV_QP_TIMEOUT | IBV_QP_PATH_MTU;
	struct tap_verbs *tap = &seen;
	struct ibv_qp_init_attr init = {0};
	struct ibv_qp_attr attr = {0};

	if (REAL(ibv_query_qp, "IBVERBS_1.1")(qp, &attr, mask, &init))
		return;
	tap->qp.min_rnr_timer = attr.min_rnr_timer;
	tap->qp.rnr_retry = attr.rnr_retry;
	tap->qp.retry_cnt = attr.retry_cnt;
	tap->qp.timeout = attr.timeout;
	tap->qp.path_mtu = UINT64_C(128) << attr.path_mtu;
	tap->qp.max_inline_data = init.cap.max_inline_data;
	tap->qp.max_send_wr = init.cap.max_send_wr;
	tap->qp.max_recv_wr = init.cap.max_recv_wr;
	tap->qp.max_send_sge = init.cap.max_send_sge;
	tap->qp.sq_sig_all = init.sq_sig_all != 0;
	tap->has_qp = 1;
}

static void add_requests(struct verbs_counts *counts, unsigned opcode,
			 unsigned flags, uint64_t requests, uint64_t bytes)
{
	ADD(counts->requests, requests);
	if ((flags & IBV_SEND_SIGNALED) || seen.qp.sq_sig_all)
		ADD(counts->signalled, requests);
	if (!bytes)
		return;
	if (opcode == IBV_WR_RDMA_READ) {
		ADD(counts->read_requests, requests);
		ADD(counts->read_bytes, bytes);
	} else if (flags & IBV_SEND_INLINE) {
		ADD(counts->inline_requests, requests);
		ADD(counts->inline_bytes, bytes);
	} else {
		ADD(counts->gathered_requests, requests);
		ADD(counts->gathered_bytes, bytes);
	}
	if (opcode == IBV_WR_RDMA_WRITE || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ADD(counts->write_requests, requests);
}

EXPORTED void fabdiff_tap_read(struct tap_verbs *tap)
{
	*tap = seen;
	for (unsigned kind = 0; kind < KINDS; kind++) {
		uint64_t requests = lone.requests[kind];

		if (!requests)
			continue;
		tap->counts.doorbells += requests;
		tap->counts.lone_requests += requests;
		tap->counts.sges += requests;
		add_requests(&tap->counts, kind >> FLAG_BITS, kind, requests,
			     lone.bytes[kind]);
	}
}

/* A full queue takes a chain only up to the request that it refuses. */
static COLD int count_chain(int ret, const struct ibv_send_wr *wr,
			    struct ibv_send_wr **bad)
{
	const struct ibv_send_wr *end = ret ? *bad : NULL;

	if (!wr || wr == end)
		return ret;
	COUNT(doorbells, 1);
	COUNT(lone_requests, wr->next == end);
	for (; wr && wr != end; wr = wr->next) {
		uint64_t bytes = 0;

		for (int i = 0; i < wr->num_sge; i++)
			bytes += wr->sg_list[i].length;
		COUNT(sges, wr->num_sge);
		add_requests(&seen.counts, wr->opcode, wr->send_flags, 1,
			     bytes);
	}
	return ret;
}

/* The fast hook, for the first device once a QP's attributes have been read. */
static int tap_post_send_quickly(struct ibv_qp *qp, struct ibv_send_wr *wr,
				 struct ibv_send_wr **bad)
{
	struct ibv_send_wr **volatile refused = bad; /* spares a register */
	int ret = drivers[0].ops.post_send(qp, wr, bad);
	uint64_t bytes;
	unsigned kind;

	if (!likely(!ret && !wr->next && wr->num_sge == 1 &&
		    (bytes = wr->sg_list->length)))
		return count_chain(ret, wr, refused);
	kind = (((unsigned)wr->opcode << FLAG_BITS) + wr->send_flags) % KINDS;
	ADD(lone.requests[kind], 1);
	ADD(lone.bytes[kind], bytes);
	return 0;
}

static int tap_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad)
{
	int ret = real_ops(qp->context)->post_send(qp, wr, bad);

	if (!seen.has_qp)
		read_attributes(qp);
	if (seen.has_qp && qp->context == drivers[0].context)
		qp->context->ops.post_send = tap_post_send_quickly;
	return count_chain(ret, wr, bad);
}

static COLD int count_receives(int ret, const struct ibv_recv_wr *wr,
			       struct ibv_recv_wr **bad)
{
	for (; wr && !(ret && wr == *bad); wr = wr->next)
		COUNT(receives, 1);
	return ret;
}

static inline int count_receive(int ret, const struct ibv_recv_wr *wr,
				struct ibv_recv_wr **bad)
{
	if (!likely(!ret && !wr->next))
		return count_receives(ret, wr, bad);
	COUNT(receives, 1);
	return 0;
}

static int tap_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad)
{
	/* A receiver that never sends still has the timer that its NAKs carry.
	 */
	if (!likely(seen.has_qp) && seen.counts.cqes)
		read_attributes(qp);
	return count_receive(real_ops(qp->context)->post_recv(qp, wr, bad), wr,
			     bad);
}

static int tap_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad)
{
	return count_receive(
		real_ops(srq->context)->post_srq_recv(srq, wr, bad), wr, bad);
}

static int tap_poll_cq(struct ibv_cq *cq, int entries, struct ibv_wc *wc)
{
	int ret = real_ops(cq->context)->poll_cq(cq, entries, wc);

	if (ret > 0)
		COUNT(cqes, ret);
	else if (!ret)
		COUNT(empty_polls, 1);
	return ret;
}

static int tap_req_notify_cq(struct ibv_cq *cq, int solicited_only)
{
	COUNT(arms, 1);
	return real_ops(cq->context)->req_notify_cq(cq, solicited_only);
}

/* A closed context's address can come back, with fresh ops to patch. */
static void hook(struct ibv_context *context)
{
	struct driver *driver = drivers;

	while (driver < drivers + MAX_DRIVERS && driver->context &&
	       driver->context != context)
		driver++;
	if (driver == drivers + MAX_DRIVERS ||
	    context->ops.poll_cq == tap_poll_cq)
		return;
	*driver = (struct driver){context, context->ops};
	context->ops.post_send = tap_post_send;
	context->ops.post_recv = tap_post_recv;
	context->ops.post_srq_recv = tap_post_srq_recv;
	context->ops.poll_cq = tap_poll_cq;
	context->ops.req_notify_cq = tap_req_notify_cq;
}

EXPORTED struct ibv_cq *ibv_create_cq(struct ibv_context *context, int cqe,
				      void *cq_context,
				      struct ibv_comp_channel *channel,
				      int comp_vector)
{
	pthread_mutex_lock(&drivers_lock);
	hook(context);
	pthread_mutex_unlock(&drivers_lock);
	return REAL(ibv_create_cq, "IBVERBS_1.1")(context, cqe, cq_context,
						  channel, comp_vector);
}

EXPORTED int ibv_get_cq_event(struct ibv_comp_channel *channel,
			      struct ibv_cq **cq, void **cq_context)
{
	int ret =
		REAL(ibv_get_cq_event, "IBVERBS_1.1")(channel, cq, cq_context);

	if (!ret)
		COUNT(events, 1);
	return ret;
}

/* The header's macro picks one of two symbols, and one may call the other. */
#undef ibv_reg_mr
/* NOLINTNEXTLINE(readability-redundant-declaration): old headers lack it */
struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length,
				uint64_t iova, unsigned int access);
static __thread bool is_registering;

EXPORTED struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length,
				   int access)
{
	struct ibv_mr *mr;

	is_registering = true;
	mr = REAL(ibv_reg_mr, "IBVERBS_1.1")(pd, addr, length, access);
	is_registering = false;
	COUNT(registrations, mr != NULL);
	return mr;
}

EXPORTED struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr,
					 size_t length, uint64_t iova,
					 unsigned int access)
{
	struct ibv_mr *mr = REAL(ibv_reg_mr_iova2,
				 "IBVERBS_1.8")(pd, addr, length, iova, access);

	COUNT(registrations, mr && !is_registering);
	return mr;
}

#endif
