#include <stdio.h>

#include "support/util.h"
#include "workloads/scenario/post.h"

#define INDEX_MASK ((UINT64_C(1) << TAG_INDEX_BITS) - 1)

/* These are the arguments that all calls share. */
struct call {
	struct fid_ep *ep;
	struct op *op;
	const struct step *step;
	void *buffer, *desc;
	size_t size;
	fi_addr_t peer;
	uint64_t tag, ignore, data, flags;
};

static struct fi_msg msg_of(const struct call *c)
{
	return (struct fi_msg){c->op->iovs, c->op->descs, c->op->iov_count,
			       c->peer,	    c->op,	  c->data};
}

static struct fi_msg_tagged tagged_msg_of(const struct call *c)
{
	return (struct fi_msg_tagged){
		c->op->iovs, c->op->descs, c->op->iov_count, c->peer, c->tag,
		c->ignore,   c->op,	   c->data};
}

static struct fi_msg_rma rma_msg_of(const struct call *c)
{
	return (struct fi_msg_rma){
		c->op->iovs, c->op->descs,   c->op->iov_count,
		c->peer,     &c->op->remote, 1,
		c->op,	     c->data};
}

static ssize_t post_send(const struct call *c)
{
	const bool has_data = c->step->sending.has_data;
	const struct fi_msg msg = msg_of(c);

	switch (c->step->sending.form) {
	case FORM_VECTOR:
		return fi_sendv(c->ep, msg.msg_iov, msg.desc, msg.iov_count,
				c->peer, c->op);
	case FORM_MSG:
		return fi_sendmsg(c->ep, &msg, c->flags);
	case FORM_INJECT:
		return has_data ? fi_injectdata(c->ep, c->buffer, c->size,
						c->data, c->peer)
				: fi_inject(c->ep, c->buffer, c->size, c->peer);
	default:
		return has_data ? fi_senddata(c->ep, c->buffer, c->size,
					      c->desc, c->data, c->peer, c->op)
				: fi_send(c->ep, c->buffer, c->size, c->desc,
					  c->peer, c->op);
	}
}

static ssize_t post_tagged_send(const struct call *c)
{
	const bool has_data = c->step->sending.has_data;
	const struct fi_msg_tagged msg = tagged_msg_of(c);

	switch (c->step->sending.form) {
	case FORM_VECTOR:
		return fi_tsendv(c->ep, msg.msg_iov, msg.desc, msg.iov_count,
				 c->peer, c->tag, c->op);
	case FORM_MSG:
		return fi_tsendmsg(c->ep, &msg, c->flags);
	case FORM_INJECT:
		return has_data ? fi_tinjectdata(c->ep, c->buffer, c->size,
						 c->data, c->peer, c->tag)
				: fi_tinject(c->ep, c->buffer, c->size, c->peer,
					     c->tag);
	default:
		return has_data ? fi_tsenddata(c->ep, c->buffer, c->size,
					       c->desc, c->data, c->peer,
					       c->tag, c->op)
				: fi_tsend(c->ep, c->buffer, c->size, c->desc,
					   c->peer, c->tag, c->op);
	}
}

static ssize_t post_write(const struct call *c)
{
	const uint64_t at = c->op->remote.addr, key = c->op->remote.key;
	const bool has_data = c->step->sending.has_data;
	const struct fi_msg_rma msg = rma_msg_of(c);

	switch (c->step->sending.form) {
	case FORM_VECTOR:
		return fi_writev(c->ep, msg.msg_iov, msg.desc, msg.iov_count,
				 c->peer, at, key, c->op);
	case FORM_MSG:
		return fi_writemsg(c->ep, &msg, c->flags);
	case FORM_INJECT:
		return has_data ? fi_inject_writedata(c->ep, c->buffer, c->size,
						      c->data, c->peer, at, key)
				: fi_inject_write(c->ep, c->buffer, c->size,
						  c->peer, at, key);
	default:
		return has_data ? fi_writedata(c->ep, c->buffer, c->size,
					       c->desc, c->data, c->peer, at,
					       key, c->op)
				: fi_write(c->ep, c->buffer, c->size, c->desc,
					   c->peer, at, key, c->op);
	}
}

static ssize_t post_read(const struct call *c)
{
	const uint64_t at = c->op->remote.addr, key = c->op->remote.key;
	const struct fi_msg_rma msg = rma_msg_of(c);

	switch (c->step->sending.form) {
	case FORM_VECTOR:
		return fi_readv(c->ep, msg.msg_iov, msg.desc, msg.iov_count,
				c->peer, at, key, c->op);
	case FORM_MSG:
		return fi_readmsg(c->ep, &msg, c->flags);
	default:
		return fi_read(c->ep, c->buffer, c->size, c->desc, c->peer, at,
			       key, c->op);
	}
}

static ssize_t post_atomic_msg(const struct call *c, struct fi_ioc *iocs)
{
	const struct fi_rma_ioc remote = {c->op->remote.addr, c->step->size,
					  c->op->remote.key};
	const struct fi_msg_atomic msg = {
		.msg_iov = iocs,
		.desc = c->op->descs,
		.iov_count = 1,
		.addr = c->peer,
		.rma_iov = &remote,
		.rma_iov_count = 1,
		.datatype = (enum fi_datatype)c->step->datatype,
		.op = (enum fi_op)c->step->op,
		.context = c->op,
	};

	if (atomic_compares(c->step->op))
		return fi_compare_atomicmsg(c->ep, &msg, &iocs[1], msg.desc, 1,
					    &iocs[2], msg.desc, 1, c->flags);
	if (c->step->fetches)
		return fi_fetch_atomicmsg(c->ep, &msg, &iocs[2], msg.desc, 1,
					  c->flags);
	return fi_atomicmsg(c->ep, &msg, c->flags);
}

/* An atomic's three iovs are its operand, its comparand and its result. */
static ssize_t post_atomic(const struct call *c)
{
	const enum fi_datatype type = (enum fi_datatype)c->step->datatype;
	const uint64_t at = c->op->remote.addr, key = c->op->remote.key;
	const enum fi_op op = (enum fi_op)c->step->op;
	const enum form form = c->step->sending.form;
	const size_t count = c->step->size;
	struct fi_ioc iocs[3];

	for (size_t i = 0; i < ARRAY_SIZE(iocs); i++)
		iocs[i] = (struct fi_ioc){c->op->iovs[i].iov_base, count};
	if (form == FORM_MSG)
		return post_atomic_msg(c, iocs);
	if (form == FORM_INJECT)
		return fi_inject_atomic(c->ep, c->buffer, count, c->peer, at,
					key, type, op);
	if (atomic_compares(op))
		return fi_compare_atomic(c->ep, c->buffer, count, c->desc,
					 iocs[1].addr, c->desc, iocs[2].addr,
					 c->desc, c->peer, at, key, type, op,
					 c->op);
	if (c->step->fetches)
		return fi_fetch_atomic(c->ep, c->buffer, count, c->desc,
				       iocs[2].addr, c->desc, c->peer, at, key,
				       type, op, c->op);
	return fi_atomic(c->ep, c->buffer, count, c->desc, c->peer, at, key,
			 type, op, c->op);
}

static ssize_t post_transmit(struct call *c)
{
	const struct sending *s = &c->step->sending;

	c->flags = (s->is_silent ? 0 : FI_COMPLETION) |
		   (s->has_data ? FI_REMOTE_CQ_DATA : 0) |
		   (s->awaits_delivery ? FI_DELIVERY_COMPLETE : 0);
	switch (c->step->kind) {
	case STEP_WRITE:
		return post_write(c);
	case STEP_READ:
		return post_read(c);
	case STEP_ATOMIC:
		return post_atomic(c);
	default:
		return c->step->is_tagged ? post_tagged_send(c) : post_send(c);
	}
}

static ssize_t post_receive(const struct call *c)
{
	const struct fi_msg_tagged tagged = tagged_msg_of(c);
	const struct fi_msg msg = msg_of(c);
	const bool is_tagged = c->step->is_tagged;

	switch (c->flags ? FORM_MSG : c->step->receiving.form) {
	case FORM_VECTOR:
		return is_tagged ? fi_trecvv(c->ep, msg.msg_iov, msg.desc,
					     msg.iov_count, c->peer, c->tag,
					     c->ignore, c->op)
				 : fi_recvv(c->ep, msg.msg_iov, msg.desc,
					    msg.iov_count, c->peer, c->op);
	case FORM_MSG:
		return is_tagged ? fi_trecvmsg(c->ep, &tagged,
					       c->flags | FI_COMPLETION)
				 : fi_recvmsg(c->ep, &msg,
					      c->flags | FI_COMPLETION);
	default:
		return is_tagged ? fi_trecv(c->ep, c->buffer, c->size, c->desc,
					    c->peer, c->tag, c->ignore, c->op)
				 : fi_recv(c->ep, c->buffer, c->size, c->desc,
					   c->peer, c->op);
	}
}

static uint64_t receive_flags(const struct op *op)
{
	const bool claims =
		op->transfer->step->receiving.peeking == PEEK_AND_CLAIM;

	if (op->role == OP_MULTI_RECV)
		return FI_MULTI_RECV;
	if (op->role == OP_PEEK)
		return FI_PEEK | (claims ? FI_CLAIM : 0);
	return op->has_found && claims ? FI_CLAIM : 0;
}

ssize_t post_op(const struct model *m, struct op *op)
{
	const struct step *step = op->transfer->step;
	const struct objects *o = m->objects;
	const bool transmits = op->role == OP_TRANSMIT;
	const unsigned peer = transmits ? step->to : step->from;
	struct call c = {
		.ep = objects_ep(o, peer),
		.op = op,
		.step = step,
		.buffer = op->iovs[0].iov_base,
		.size = op->iovs[0].iov_len,
		.desc = op->descs[0],
		.peer = FI_ADDR_UNSPEC,
		.tag = op->transfer->tag,
	};

	if (o->is_rdm && (transmits || step->receiving.is_directed))
		c.peer = o->fabric.addresses[peer];
	if (transmits) {
		c.data = step->sending.has_data ? model_cq_data(m, op->transfer)
						: 0;
		return post_transmit(&c);
	}
	c.ignore = step->receiving.tagging == TAGS_IGNORED ? INDEX_MASK : 0;
	c.tag &= ~c.ignore;
	c.flags = receive_flags(op);
	return post_receive(&c);
}

static const char *const suffixes[] = {
	[FORM_PLAIN] = "", [FORM_VECTOR] = "v", [FORM_MSG] = "msg"};

static const char *verb_of(const struct step *step)
{
	const bool injects = step->sending.form == FORM_INJECT;

	if (step->kind == STEP_READ)
		return "read";
	if (step->kind == STEP_WRITE)
		return injects ? "inject_write" : "write";
	if (step->kind == STEP_MESSAGE)
		return injects ? "inject" : "send";
	if (step->fetches)
		return atomic_compares(step->op) ? "compare_atomic"
						 : "fetch_atomic";
	return injects ? "inject_atomic" : "atomic";
}

const char *post_transmit_name(const struct step *step)
{
	const struct sending *s = &step->sending;
	const char *suffix = s->has_data ? "data" : "";
	static char name[32];

	if (s->form == FORM_VECTOR || s->form == FORM_MSG)
		suffix = suffixes[s->form];
	snprintf(name, sizeof(name), "fi_%s%s%s",
		 step->kind == STEP_MESSAGE && step->is_tagged ? "t" : "",
		 verb_of(step), suffix);
	return name;
}

const char *post_receive_name(const struct step *step)
{
	const struct receiving *r = &step->receiving;
	static char name[32];

	snprintf(name, sizeof(name), "fi_%srecv%s", step->is_tagged ? "t" : "",
		 suffixes[r->is_multi ? FORM_MSG : r->form]);
	return name;
}
