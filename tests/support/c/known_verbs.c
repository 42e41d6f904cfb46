/*
 * A verbs program of known behaviour, for checking the tap: two QPs on one
 * Soft-RoCE port exchange a fixed script. It prints the tap's counts, and how
 * many of its own polls came back empty, as JSON.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#include "tap/verbs.h"

#define DEPTH 16
#define GID_INDEX 1
#define ACCESS                                                                 \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ |                     \
	 IBV_ACCESS_REMOTE_WRITE)

static char buffer[8192];
static struct ibv_mr *mr;
static struct ibv_cq *cq;
static unsigned long empty_polls;

static void must(int holds, const char *what)
{
	if (holds)
		return;
	perror(what);
	exit(1);
}

static struct ibv_qp *make_qp(struct ibv_pd *pd)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = {DEPTH, DEPTH, 2, 2, 64},
		.qp_type = IBV_QPT_RC,
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	must(qp != NULL, "ibv_create_qp");
	return qp;
}

static void aim(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp_num,
		.max_dest_rd_atomic = 1,
		.max_rd_atomic = 1,
		.min_rnr_timer = 17,
		.timeout = 20,
		.retry_cnt = 5,
		.rnr_retry = 6,
		.ah_attr = {.is_global = 1,
			    .port_num = 1,
			    .grh = {.sgid_index = GID_INDEX, .hop_limit = 1}},
	};

	must(!ibv_query_gid(qp->context, 1, GID_INDEX, &attr.ah_attr.grh.dgid),
	     "ibv_query_gid");
	must(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				    IBV_QP_ACCESS_FLAGS),
	     "to INIT");
	attr.qp_state = IBV_QPS_RTR;
	must(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
				    IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				    IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER),
	     "to RTR");
	attr.qp_state = IBV_QPS_RTS;
	must(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
				    IBV_QP_MAX_QP_RD_ATOMIC),
	     "to RTS");
}

static void post_receives(struct ibv_qp *qp, int count)
{
	struct ibv_sge sge = {(uintptr_t)buffer, 4096, mr->lkey};
	struct ibv_recv_wr wrs[DEPTH], *bad;

	for (int i = 0; i < count; i++)
		wrs[i] = (struct ibv_recv_wr){
			0, i + 1 < count ? &wrs[i + 1] : NULL, &sge, 1};
	must(!ibv_post_recv(qp, wrs, &bad), "ibv_post_recv");
}

/* Posts a chain of like requests, each of `sges` pieces of `length` bytes. */
static int post(struct ibv_qp *qp, int count, enum ibv_wr_opcode opcode,
		int sges, uint32_t length, unsigned flags)
{
	struct ibv_sge piece = {(uintptr_t)buffer + 4096, length, mr->lkey};
	struct ibv_sge pieces[DEPTH] = {piece, piece};
	struct ibv_send_wr wrs[DEPTH], *bad;

	for (int i = 0; i < count; i++)
		wrs[i] = (struct ibv_send_wr){
			.next = i + 1 < count ? &wrs[i + 1] : NULL,
			.sg_list = pieces,
			.num_sge = sges,
			.opcode = opcode,
			.send_flags = flags,
			.wr.rdma = {(uintptr_t)buffer, mr->rkey},
		};
	return ibv_post_send(qp, wrs, &bad);
}

static void reap(int count)
{
	while (count > 0) {
		struct ibv_wc wc[4];
		int got = ibv_poll_cq(cq, 4, wc);

		must(got >= 0 && (!got || wc[0].status == IBV_WC_SUCCESS),
		     "ibv_poll_cq");
		empty_polls += !got;
		count -= got;
	}
}

static void run_script(struct ibv_qp *from, struct ibv_qp *to)
{
	struct ibv_cq *signalled;
	void *context;

	post_receives(to, 7);
	must(!ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
	must(!post(from, 1, IBV_WR_SEND, 1, 40, IBV_SEND_INLINE),
	     "inline send");
	must(!post(from, 1, IBV_WR_SEND, 1, 24,
		   IBV_SEND_INLINE | IBV_SEND_SIGNALED),
	     "inline send");
	must(!post(from, 5, IBV_WR_SEND, 2, 100, IBV_SEND_SIGNALED), "chain");
	must(!post(from, 1, IBV_WR_RDMA_WRITE, 1, 300, 0), "write");
	must(!post(from, 1, IBV_WR_RDMA_READ, 1, 500, IBV_SEND_SIGNALED),
	     "read");
	must(post(from, 1, IBV_WR_SEND, DEPTH, 1, 0),
	     "too many SGEs were accepted");
	must(!ibv_get_cq_event(cq->channel, &signalled, &context),
	     "ibv_get_cq_event");
	ibv_ack_cq_events(signalled, 1);
	reap(7 + 7);
}

static void print_tap(void)
{
	__typeof__(fabdiff_tap_read) *read = dlsym(RTLD_DEFAULT, TAP_READ);
	struct tap_verbs tap;

	must(read != NULL, "the tap is not loaded");
	read(&tap);
#define PRINT_COUNT(name) printf("\"" #name "\": %lu, ", tap.counts.name);
#define PRINT_ATTRIBUTE(name) printf("\"" #name "\": %lu, ", tap.qp.name);
	printf("{");
	VERBS_COUNTS(PRINT_COUNT)
	QP_ATTRIBUTES(PRINT_ATTRIBUTE)
	printf("\"own_empty_polls\": %lu}\n", empty_polls);
}

int main(int argc, __attribute__((unused)) char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_qp *from, *to;
	struct ibv_context *context;
	struct ibv_pd *pd;

	must(devices && devices[0], "no RDMA device");
	context = ibv_open_device(devices[0]);
	must(context != NULL, "ibv_open_device");
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 4 * DEPTH, NULL,
			   ibv_create_comp_channel(context), 0);
	/* Constant flags and run-time flags take different symbols. */
	mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS);
	must(cq && mr &&
		     ibv_reg_mr(pd, buffer, 64, argc & IBV_ACCESS_LOCAL_WRITE),
	     "set-up");
	from = make_qp(pd);
	to = make_qp(pd);
	aim(from, to);
	aim(to, from);
	run_script(from, to);
	print_tap();
	return 0;
}
