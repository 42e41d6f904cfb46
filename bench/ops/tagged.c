/* Tagged messages: fi_tsend() and fi_trecv(), with one tag for each client. */
#include "ops/post.h"

static ssize_t send_one(struct endpoint *e, void *buffer, size_t length,
			struct operation *op)
{
	return fi_tsend(e->ep, buffer, length, e->memory.desc, e->peer, e->tag,
			op);
}

static ssize_t inject_one(struct endpoint *e, void *buffer, size_t length,
			  struct operation *op)
{
	(void)op;
	return fi_tinject(e->ep, buffer, length, e->peer, e->tag);
}

static ssize_t send_flagged(struct endpoint *e, void *buffer, size_t length,
			    struct operation *op)
{
	struct iovec iov = {buffer, length};
	struct fi_msg_tagged msg = {
		&iov, &e->memory.desc, 1, e->peer, e->tag, 0, op, 0};

	return fi_tsendmsg(e->ep, &msg, completion_flag(e, op));
}

static ssize_t receive_one(struct endpoint *e, void *buffer, size_t length,
			   struct operation *op)
{
	return fi_trecv(e->ep, buffer, length, e->memory.desc, e->source,
			e->tag, 0, op);
}

static int tagged_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, send_one, count);
}

static int tagged_injected(struct endpoint *e, unsigned count)
{
	return post_injected(e, inject_one, count);
}

static int tagged_selectively(struct endpoint *e, unsigned count)
{
	return post_selectively(e, send_flagged, count);
}

static int tagged_ctrl_msg(struct endpoint *e, enum ctrl_type type)
{
	return post_ctrl_msg(e, send_one, type);
}

static int tagged_flagged_ctrl_msg(struct endpoint *e, enum ctrl_type type)
{
	return post_ctrl_msg(e, send_flagged, type);
}

static int tagged_receives(struct endpoint *e)
{
	return post_receives(e, receive_one);
}

const struct transfer_ops transfer_tagged = {
	.caps = FI_TAGGED,
	.landing = LANDS_IN_RECEIVE,
	.plain = {tagged_payloads, tagged_ctrl_msg, tagged_receives},
	.injected = {tagged_injected, tagged_ctrl_msg, tagged_receives},
	.selective = {tagged_selectively, tagged_flagged_ctrl_msg,
		      tagged_receives},
};
