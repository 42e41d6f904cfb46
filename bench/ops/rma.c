/* Remote memory access: fi_read(), fi_write() and fi_writedata(). */
#include "ops/post.h"
#include "ops/send.h"

static ssize_t read_one(struct endpoint *e, void *buffer, size_t length,
			struct operation *op)
{
	(void)buffer;
	return fi_read(e->ep, e->memory.rx, length, e->memory.desc, e->peer,
		       e->target.tx, e->target.key, op);
}

static ssize_t write_one(struct endpoint *e, void *buffer, size_t length,
			 struct operation *op)
{
	return fi_write(e->ep, buffer, length, e->memory.desc, e->peer,
			e->target.rx, e->target.key, op);
}

static ssize_t write_one_with_data(struct endpoint *e, void *buffer,
				   size_t length, struct operation *op)
{
	return fi_writedata(e->ep, buffer, length, e->memory.desc, e->tag,
			    e->peer, e->target.rx, e->target.key, op);
}

static int read_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, read_one, count);
}

static int write_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, write_one, count);
}

static int write_data_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, write_one_with_data, count);
}

const struct transfer_ops transfer_read = {
	.caps = FI_MSG | FI_RMA,
	.landing = LANDS_AT_INITIATOR,
	.plain = {read_payloads, send_ctrl_msg, send_receives},
};

const struct transfer_ops transfer_write = {
	.caps = FI_MSG | FI_RMA,
	.landing = LANDS_AT_TARGET,
	.plain = {write_payloads, send_ctrl_msg, send_receives},
};

const struct transfer_ops transfer_write_data = {
	.caps = FI_MSG | FI_RMA,
	.landing = LANDS_AT_TARGET_WITH_DATA,
	.plain = {write_data_payloads, send_ctrl_msg, send_receives},
};
