/* Messages in several pieces: fi_sendv() and fi_recvv(). */
#include "ops/post.h"
#include "ops/send.h"

struct pieces {
	struct iovec iovs[MAX_IOVS];
	void *descs[MAX_IOVS];
};

/* The last piece takes what does not divide evenly. */
static void cut(const struct endpoint *e, char *buffer, size_t length,
		struct pieces *p)
{
	const size_t each = length / e->iovs;

	for (size_t i = 0; i < e->iovs; i++) {
		p->iovs[i] = (struct iovec){
			buffer + i * each,
			i + 1 < e->iovs ? each : length - i * each};
		p->descs[i] = e->memory.desc;
	}
}

static ssize_t send_one(struct endpoint *e, void *buffer, size_t length,
			struct operation *op)
{
	struct pieces p;

	cut(e, buffer, length, &p);
	return fi_sendv(e->ep, p.iovs, p.descs, e->iovs, e->peer, op);
}

static ssize_t receive_one(struct endpoint *e, void *buffer, size_t length,
			   struct operation *op)
{
	struct pieces p;

	cut(e, buffer, length, &p);
	return fi_recvv(e->ep, p.iovs, p.descs, e->iovs, FI_ADDR_UNSPEC, op);
}

static int vector_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, send_one, count);
}

static int vector_receives(struct endpoint *e)
{
	return e->takes_only_ctrl ? send_receives(e)
				  : post_receives(e, receive_one);
}

static int check_pieces(const struct endpoint *e, const struct fi_info *info)
{
	size_t most =
		min_u64(info->tx_attr->iov_limit, info->rx_attr->iov_limit);

	if (e->iovs > most)
		return unsupported(0, "the provider's iov_limit is %zu", most);
	if (e->iovs > e->size)
		return unsupported(0, "%zu iovs need as many bytes", e->iovs);
	return 0;
}

const struct transfer_ops transfer_vector = {
	.caps = FI_MSG,
	.landing = LANDS_IN_RECEIVE,
	.check = check_pieces,
	.plain = {vector_payloads, send_ctrl_msg, vector_receives},
};
