/* Plain messages: fi_send() and fi_recv(). */
#include "ops/send.h"
#include "ops/post.h"

static ssize_t send_one(struct endpoint *e, void *buffer, size_t length,
			struct operation *op)
{
	return fi_send(e->ep, buffer, length, e->memory.desc, e->peer, op);
}

static ssize_t inject_one(struct endpoint *e, void *buffer, size_t length,
			  struct operation *op)
{
	(void)op;
	return fi_inject(e->ep, buffer, length, e->peer);
}

static ssize_t send_flagged(struct endpoint *e, void *buffer, size_t length,
			    struct operation *op)
{
	struct iovec iov = {buffer, length};
	struct fi_msg msg = {&iov, &e->memory.desc, 1, e->peer, op, 0};

	return fi_sendmsg(e->ep, &msg, completion_flag(e, op));
}

static ssize_t receive_one(struct endpoint *e, void *buffer, size_t length,
			   struct operation *op)
{
	return fi_recv(e->ep, buffer, length, e->memory.desc, FI_ADDR_UNSPEC,
		       op);
}

static int send_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, send_one, count);
}

static int send_injected(struct endpoint *e, unsigned count)
{
	return post_injected(e, inject_one, count);
}

static int send_selectively(struct endpoint *e, unsigned count)
{
	return post_selectively(e, send_flagged, count);
}

int send_ctrl_msg(struct endpoint *e, enum ctrl_type type)
{
	return post_ctrl_msg(e, send_one, type);
}

static int send_flagged_ctrl_msg(struct endpoint *e, enum ctrl_type type)
{
	return post_ctrl_msg(e, send_flagged, type);
}

int send_receives(struct endpoint *e)
{
	return post_receives(e, receive_one);
}

const struct transfer_ops transfer_send = {
	.caps = FI_MSG,
	.landing = LANDS_IN_RECEIVE,
	.plain = {send_payloads, send_ctrl_msg, send_receives},
	.injected = {send_injected, send_ctrl_msg, send_receives},
	.selective = {send_selectively, send_flagged_ctrl_msg, send_receives},
};
