/* What the tap counts at the boundary between libfabric and libibverbs. */
#ifndef TAP_VERBS_H
#define TAP_VERBS_H

#include <stdint.h>

/*
 * A doorbell is one ibv_post_send(), however long its chain. Each work request
 * is one of inline, gathered (its payload is fetched by DMA), read or empty;
 * writes are the inline and gathered ones that are RDMA writes.
 */
/* clang-format off */
#define VERBS_COUNTS(X) \
	X(doorbells) X(lone_requests) X(requests) X(sges) X(signalled) \
	X(inline_requests) X(inline_bytes) \
	X(gathered_requests) X(gathered_bytes) \
	X(read_requests) X(read_bytes) X(write_requests) \
	X(receives) X(cqes) X(empty_polls) X(arms) X(events) X(registrations)

#define QP_ATTRIBUTES(X) \
	X(min_rnr_timer) X(rnr_retry) X(retry_cnt) X(timeout) X(path_mtu) \
	X(max_inline_data) X(max_send_wr) X(max_recv_wr) X(max_send_sge) \
	X(sq_sig_all)
/* clang-format on */

#define TAP_FIELD(name) uint64_t name;

struct verbs_counts {
	VERBS_COUNTS(TAP_FIELD)
};

struct tap_verbs {
	struct verbs_counts counts;
	uint64_t has_qp;
	/* The attributes of the first QP that had traffic, at that moment. */
	struct {
		QP_ATTRIBUTES(TAP_FIELD)
	} qp;
};

/* The benchmark finds this by dlsym(), since the tap may not be loaded. */
void fabdiff_tap_read(struct tap_verbs *tap);
#define TAP_READ "fabdiff_tap_read"

#endif
