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
#define COUNT(name, n)                                                         \
	__atomic_fetch_add(&fabdiff_tap_verbs.counts.name, n, __ATOMIC_RELAXED)
#define MAX_DRIVERS 64

EXPORTED struct tap_verbs fabdiff_tap_verbs;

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

/* dlsym() alone could find the symbol of the 1.0 ABI, or miss a library that a
 * provider loaded. */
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

static void note_attributes(struct ibv_qp *qp)
{
	int mask = IBV_QP_CAP | IBV_QP_MIN_RNR_TIMER | IBV_QP_RNR_RETRY |
		   IBV_QP_RETRY_CNT | IBV_QP_TIMEOUT | IBV_QP_PATH_MTU;
	struct tap_verbs *tap = &fabdiff_tap_verbs;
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

static void count_request(const struct ibv_send_wr *wr)
{
	uint64_t bytes = 0;

	for (int i = 0; i < wr->num_sge; i++)
		bytes += wr->sg_list[i].length;
	COUNT(requests, 1);
	COUNT(sges, wr->num_sge);
	if ((wr->send_flags & IBV_SEND_SIGNALED) ||
	    fabdiff_tap_verbs.qp.sq_sig_all)
		COUNT(signalled, 1);
	if (!bytes)
		return;
	if (wr->opcode == IBV_WR_RDMA_READ) {
		COUNT(read_requests, 1);
		COUNT(read_bytes, bytes);
	} else if (wr->send_flags & IBV_SEND_INLINE) {
		COUNT(inline_requests, 1);
		COUNT(inline_bytes, bytes);
	} else {
		COUNT(gathered_requests, 1);
		COUNT(gathered_bytes, bytes);
	}
	if (wr->opcode == IBV_WR_RDMA_WRITE ||
	    wr->opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		COUNT(write_requests, 1);
}

static int tap_post_send(struct ibv_qp *qp, struct ibv_send_wr *wr,
			 struct ibv_send_wr **bad)
{
	int ret = real_ops(qp->context)->post_send(qp, wr, bad);
	/* A full queue takes the chain only up to the request that it refuses.
	 */
	const struct ibv_send_wr *end = ret ? *bad : NULL;

	if (!fabdiff_tap_verbs.has_qp)
		note_attributes(qp);
	if (!wr || wr == end)
		return ret;
	COUNT(doorbells, 1);
	if (wr->next == end)
		COUNT(lone_requests, 1);
	for (; wr && wr != end; wr = wr->next)
		count_request(wr);
	return ret;
}

static int count_receives(int ret, const struct ibv_recv_wr *wr,
			  struct ibv_recv_wr **bad)
{
	for (; wr && !(ret && wr == *bad); wr = wr->next)
		COUNT(receives, 1);
	return ret;
}

static int tap_post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr,
			 struct ibv_recv_wr **bad)
{
	return count_receives(real_ops(qp->context)->post_recv(qp, wr, bad), wr,
			      bad);
}

static int tap_post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr,
			     struct ibv_recv_wr **bad)
{
	return count_receives(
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
