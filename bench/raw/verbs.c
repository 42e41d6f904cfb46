/*
 * One reliable QP, connected through rdma_cm. The libraries are loaded at run
 * time, so that the benchmark still starts on a node that lacks them.
 */
#include "raw/transport.h"
#include "support/outcome.h"

#if __has_include(<rdma/rdma_cma.h>)

#include <dlfcn.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>

#define RESOLVE_MS 2000
#define RETRY_FOR_EVER 7
#define RNR_TIMER 12 /* 0.64 ms, as in perftest; rdma_cm's is 655 ms */
#define MOST_INLINE 256
#define POLL_BATCH 16
/* Only a completion frees the send queue, so some silent sends ask for one. */
#define SIGNAL_EVERY 16

#undef ibv_reg_mr
/* clang-format off */
#define FUNCTIONS(X) \
	X(rdma_create_id) X(rdma_destroy_ep) X(rdma_bind_addr) X(rdma_listen) \
	X(rdma_get_request) X(rdma_accept) X(rdma_resolve_addr) \
	X(rdma_resolve_route) X(rdma_connect) X(rdma_create_qp) \
	X(ibv_alloc_pd) X(ibv_create_comp_channel) X(ibv_create_cq) \
	X(ibv_modify_qp) X(ibv_reg_mr) X(ibv_dereg_mr) X(ibv_get_cq_event) \
	X(ibv_ack_cq_events) X(ibv_wc_status_str)
/* clang-format on */
#define DECLARE(name) __typeof__(name) *(name);

static struct {
	FUNCTIONS(DECLARE)
} lib;

static struct {
	struct rdma_cm_id *listener, *id;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	uint32_t most_inline;
	unsigned silent_sends;
	bool is_armed;
} verbs;

/* The symbols are looked up globally, so that a preloaded tap comes first. */
static int load_libraries(void)
{
	if (!dlopen("librdmacm.so.1", RTLD_NOW | RTLD_GLOBAL))
		return unsupported(0, "raw verbs: %s", dlerror());
#define LOAD(name) !(lib.name = dlsym(RTLD_DEFAULT, #name)) ||
	if (FUNCTIONS(LOAD) false)
		return unsupported(0, "raw verbs: %s", dlerror());
	return 0;
}

static int verbs_register_memory(void *buffer, size_t size, struct fid_mr *mr)
{
	struct ibv_mr *region =
		lib.ibv_reg_mr(verbs.pd, buffer, size,
			       IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |
				       IBV_ACCESS_REMOTE_WRITE);

	mr->mem_desc = region;
	mr->key = region ? region->rkey : 0;
	return region ? 0 : -errno;
}

static void verbs_release_memory(struct fid_mr *mr)
{
	lib.ibv_dereg_mr(mr->mem_desc);
}

static struct ibv_sge piece(const struct endpoint *e, void *buffer,
			    size_t length)
{
	const struct ibv_mr *region = e->memory.desc;

	return (struct ibv_sge){(uintptr_t)buffer, (uint32_t)length,
				region->lkey};
}

static int posted(int error)
{
	return error == ENOMEM ? -FI_EAGAIN : -error;
}

static int verbs_send(struct raw *r, struct raw_request request)
{
	static const enum ibv_wr_opcode opcodes[] = {
		[RAW_SEND] = IBV_WR_SEND,
		[RAW_READ] = IBV_WR_RDMA_READ,
		[RAW_WRITE] = IBV_WR_RDMA_WRITE,
		[RAW_WRITE_DATA] = IBV_WR_RDMA_WRITE_WITH_IMM,
	};
	const struct endpoint *e = &r->session->endpoint;
	bool reads = request.opcode == RAW_READ;
	bool signals =
		request.context || verbs.silent_sends == SIGNAL_EVERY - 1;
	bool is_inline = !reads && request.length <= verbs.most_inline;
	struct ibv_sge sge = piece(e, request.buffer, request.length);
	struct ibv_send_wr *bad,
		wr = {
			.wr_id = (uintptr_t)request.context,
			.sg_list = &sge,
			.num_sge = request.length > 0,
			.opcode = opcodes[request.opcode],
			.send_flags = (signals ? IBV_SEND_SIGNALED : 0) |
				      (is_inline ? IBV_SEND_INLINE : 0),
			.wr.rdma = {reads ? e->target.tx : e->target.rx,
				    (uint32_t)e->target.key},
		};
	int error = ibv_post_send(verbs.id->qp, &wr, &bad);

	if (!error)
		verbs.silent_sends = signals ? 0 : verbs.silent_sends + 1;
	return posted(error);
}

static int verbs_receive(struct raw *r, struct raw_request request)
{
	const struct endpoint *e = &r->session->endpoint;
	struct ibv_sge sge = piece(e, request.buffer, request.length);
	struct ibv_recv_wr *bad,
		wr = {(uintptr_t)request.context, NULL, &sge, 1};

	return posted(ibv_post_recv(verbs.id->qp, &wr, &bad));
}

static int verbs_progress(struct raw *r)
{
	struct ibv_wc done[POLL_BATCH];
	int count = ibv_poll_cq(verbs.cq, POLL_BATCH, done);

	for (const struct ibv_wc *wc = done; wc < done + count; wc++) {
		bool has_data = wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		void *context = (void *)(uintptr_t)wc->wr_id;

		if (wc->status)
			return fail(0, "an operation failed (%s)",
				    lib.ibv_wc_status_str(wc->status));
		if (context)
			ring_push(&r->completions,
				  (struct raw_request){context, NULL,
						       wc->byte_len,
						       has_data ? RAW_WRITE_DATA
								: RAW_SEND});
	}
	return count < 0 ? -FI_EIO : 0;
}

static int verbs_arm(struct raw *r)
{
	struct ibv_cq *cq;
	void *context;
	int ret;

	/* Each arming brings at most one event. */
	if (verbs.is_armed &&
	    !lib.ibv_get_cq_event(verbs.cq->channel, &cq, &context))
		lib.ibv_ack_cq_events(cq, 1);
	verbs.is_armed = true;
	ret = ibv_req_notify_cq(verbs.cq, 0);
	/* What completed before the arming raises no event. */
	return ret ? -ret : verbs_progress(r);
}

static int open_qp(struct raw *r)
{
	uint32_t depth = (uint32_t)r->session->plan.depth;
	struct ibv_context *device = verbs.id->verbs;
	struct ibv_comp_channel *channel = lib.ibv_create_comp_channel(device);
	struct ibv_qp_init_attr attr = {
		.cap = {depth + SIGNAL_EVERY, depth, 1, 1, MOST_INLINE},
		.qp_type = IBV_QPT_RC,
	};

	verbs.pd = lib.ibv_alloc_pd(device);
	verbs.cq = lib.ibv_create_cq(device, (int)(2 * depth + SIGNAL_EVERY),
				     NULL, channel, 0);
	if (!channel || !verbs.pd || !verbs.cq ||
	    fcntl(channel->fd, F_SETFL, O_NONBLOCK))
		return fail(-errno, "cannot open a CQ");
	attr.send_cq = attr.recv_cq = verbs.cq;
	/* A device's inline limit can be found only by trying. */
	while (lib.rdma_create_qp(verbs.id, verbs.pd, &attr)) {
		if (!attr.cap.max_inline_data)
			return unsupported(-errno, "no QP of depth %u", depth);
		attr.cap.max_inline_data /= 2;
	}
	verbs.most_inline =
		(uint32_t)min_u64(attr.cap.max_inline_data, MOST_INLINE);
	r->fd = channel->fd;
	r->events = POLLIN;
	return raw_open_endpoint(r);
}

static int accept_client(struct raw *r, struct sockaddr *own,
			 struct rdma_conn_param *param)
{
	verbs.listener = verbs.id;
	verbs.id = NULL;
	if (lib.rdma_bind_addr(verbs.listener, own) ||
	    lib.rdma_listen(verbs.listener, 1))
		return unsupported(-errno, "no RDMA device has the address %s",
				   r->source);
	if (raw_swap_address(r, &verbs.listener->route.addr.src_storage))
		return -1;
	if (lib.rdma_get_request(verbs.listener, &verbs.id))
		return fail(-errno, "rdma_get_request");
	if (open_qp(r))
		return -1;
	return lib.rdma_accept(verbs.id, param) ? fail(-errno, "rdma_accept")
						: 0;
}

static int call_server(struct raw *r, struct sockaddr *own,
		       struct rdma_conn_param *param)
{
	struct sockaddr_storage server;
	uint64_t start;

	if (raw_swap_address(r, &server))
		return -1;
	if (lib.rdma_resolve_addr(verbs.id, own, (struct sockaddr *)&server,
				  RESOLVE_MS) ||
	    lib.rdma_resolve_route(verbs.id, RESOLVE_MS))
		return unsupported(-errno, "no RDMA route from %s", r->source);
	if (open_qp(r))
		return -1;
	start = now_ns();
	if (lib.rdma_connect(verbs.id, param))
		return fail_as(FAILURE_CONNECTION, -errno,
			       "the connection failed");
	r->session->connection.connect_ns = now_ns() - start;
	return 0;
}

static int verbs_connect(struct raw *r)
{
	struct rdma_conn_param param = {
		.responder_resources = RDMA_MAX_RESP_RES,
		.initiator_depth = RDMA_MAX_INIT_DEPTH,
		.retry_count = RETRY_FOR_EVER,
		.rnr_retry_count = RETRY_FOR_EVER,
	};
	struct ibv_qp_attr attr = {.min_rnr_timer = RNR_TIMER};
	struct sockaddr_storage own = {0};
	int ret;

	if (load_libraries() || raw_resolve_source(r, &own))
		return -1;
	/* With no event channel, each call waits for its own outcome. */
	if (lib.rdma_create_id(NULL, &verbs.id, NULL, RDMA_PS_TCP))
		return unsupported(-errno, "raw verbs found no RDMA device");
	if ((is_server(r->session->options) ? accept_client : call_server)(
		    r, (struct sockaddr *)&own, &param))
		return -1;
	ret = lib.ibv_modify_qp(verbs.id->qp, &attr, IBV_QP_MIN_RNR_TIMER);
	return ret ? fail(-ret, "cannot set the RNR timer") : 0;
}

/* The other objects are freed at exit, since a process runs only one trial. */
static void verbs_close(struct raw *r)
{
	(void)r;
	if (verbs.listener)
		lib.rdma_destroy_ep(verbs.listener);
}

const struct transport_ops transport_verbs = {
	.name = "plain verbs",
	.connect = verbs_connect,
	.close = verbs_close,
	.send = verbs_send,
	.receive = verbs_receive,
	.progress = verbs_progress,
	.arm = verbs_arm,
	.register_memory = verbs_register_memory,
	.release_memory = verbs_release_memory,
};

#else

static int verbs_connect(struct raw *r)
{
	(void)r;
	return unsupported(0,
			   "raw verbs was built without librdmacm's "
			   "headers; install them and clear fabdiff's cache");
}

static void verbs_close(struct raw *r)
{
	(void)r;
}

const struct transport_ops transport_verbs = {
	.name = "plain verbs",
	.connect = verbs_connect,
	.close = verbs_close,
};

#endif
