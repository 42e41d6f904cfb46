#include <stdlib.h>

#include "raw/objects.h"
#include "support/outcome.h"

/* libfabric's tables fix these signatures; an endpoint has only one peer. */
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */

static const struct transport_ops *transport;
static struct raw *raw;

static ssize_t post(enum raw_opcode opcode, const void *buffer, size_t length,
		    void *context)
{
	struct raw_request request = {context, (void *)buffer, length, opcode};

	return transport->send(raw, request);
}

static ssize_t raw_send(struct fid_ep *ep, const void *buffer, size_t length,
			void *desc, fi_addr_t to, void *context)
{
	return post(RAW_SEND, buffer, length, context);
}

static ssize_t raw_sendmsg(struct fid_ep *ep, const struct fi_msg *msg,
			   uint64_t flags)
{
	return post(RAW_SEND, msg->msg_iov->iov_base, msg->msg_iov->iov_len,
		    flags & FI_COMPLETION ? msg->context : NULL);
}

static ssize_t raw_inject(struct fid_ep *ep, const void *buffer, size_t length,
			  fi_addr_t to)
{
	return post(RAW_SEND, buffer, length, NULL);
}

static ssize_t raw_recv(struct fid_ep *ep, void *buffer, size_t length,
			void *desc, fi_addr_t from, void *context)
{
	return transport->receive(
		raw, (struct raw_request){context, buffer, length, RAW_SEND});
}

static ssize_t raw_read(struct fid_ep *ep, void *buffer, size_t length,
			void *desc, fi_addr_t from, uint64_t address,
			uint64_t key, void *context)
{
	return post(RAW_READ, buffer, length, context);
}

static ssize_t raw_write(struct fid_ep *ep, const void *buffer, size_t length,
			 void *desc, fi_addr_t to, uint64_t address,
			 uint64_t key, void *context)
{
	return post(RAW_WRITE, buffer, length, context);
}

static ssize_t raw_writedata(struct fid_ep *ep, const void *buffer,
			     size_t length, void *desc, uint64_t data,
			     fi_addr_t to, uint64_t address, uint64_t key,
			     void *context)
{
	return post(RAW_WRITE_DATA, buffer, length, context);
}

static ssize_t raw_cq_read(struct fid_cq *cq, void *buffer, size_t count)
{
	struct ring *done = &raw->completions;
	struct fi_cq_msg_entry *entries = buffer;
	int ret = ring_count(done) ? 0 : transport->progress(raw);

	if (ret)
		return ret;
	count = min_u64(count, ring_count(done));
	for (size_t i = 0; i < count; i++, done->head++) {
		const struct raw_request *next = ring_first(done);
		bool has_data = next->opcode == RAW_WRITE_DATA;

		entries[i] = (struct fi_cq_msg_entry){
			next->context, has_data ? FI_REMOTE_CQ_DATA : 0,
			next->length};
	}
	return count ? (ssize_t)count : -FI_EAGAIN;
}

static int arm(void)
{
	int ret = transport->arm(raw);

	return ret ? ret : ring_count(&raw->completions) ? -FI_EAGAIN : 0;
}

static ssize_t raw_cq_sread(struct fid_cq *cq, void *buffer, size_t count,
			    const void *condition, int timeout_ms)
{
	int ret = arm();
	struct pollfd fd = {.fd = raw->fd, .events = raw->events};

	if (!ret)
		poll(&fd, 1, timeout_ms);
	return ret && ret != -FI_EAGAIN ? ret : raw_cq_read(cq, buffer, count);
}

static int raw_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	int ret = arm();

	return ret ? ret : waiter_wake_on(&raw->session->waiter, raw->events);
}

static int raw_control(struct fid *fid, int command, void *argument)
{
	*(int *)argument = raw->fd;
	return command == FI_GETWAIT ? 0 : -FI_ENOSYS;
}

static int raw_close(struct fid *fid)
{
	if (fid->fclass == FI_CLASS_FABRIC) {
		transport->close(raw);
		free(raw->completions.entries);
	} else if (fid->fclass == FI_CLASS_MR) {
		if (transport->release_memory)
			transport->release_memory((struct fid_mr *)fid);
		free(fid);
	}
	return 0;
}

static struct fi_ops fid_ops = {.close = raw_close, .control = raw_control};

static int raw_mr_reg(struct fid *domain, const void *buffer, size_t size,
		      uint64_t access, uint64_t offset, uint64_t key,
		      uint64_t flags, struct fid_mr **mr, void *context)
{
	/* Only regmr registers more than the endpoint's own buffers. */
	if (!transport->register_memory && raw->session->endpoint.memory.mr)
		return unsupported(0, "%s registers no memory",
				   transport->name);
	*mr = malloc(sizeof(**mr));
	if (!*mr)
		return -FI_ENOMEM;
	**mr = (struct fid_mr){.fid = {FI_CLASS_MR, NULL, &fid_ops}};
	return transport->register_memory
		       ? transport->register_memory((void *)buffer, size, *mr)
		       : 0;
}

/* NOLINTEND(misc-unused-parameters) */

void raw_make_objects(struct raw *r, const struct transport_ops *ops)
{
	static struct fi_ops_msg msg = {.recv = raw_recv,
					.send = raw_send,
					.sendmsg = raw_sendmsg,
					.inject = raw_inject};
	static struct fi_ops_rma rma = {.read = raw_read,
					.write = raw_write,
					.writedata = raw_writedata};
	static struct fi_ops_cq cq_ops = {.read = raw_cq_read,
					  .sread = raw_cq_sread};
	static struct fi_ops_fabric fabric_ops = {.trywait = raw_trywait};
	static struct fi_ops_mr mr_ops = {.reg = raw_mr_reg};
	static struct fid_fabric fabric = {
		.fid = {FI_CLASS_FABRIC, NULL, &fid_ops}, .ops = &fabric_ops};
	static struct fid_domain domain = {
		.fid = {FI_CLASS_DOMAIN, NULL, &fid_ops}, .mr = &mr_ops};
	static struct fid_ep ep = {
		.fid = {FI_CLASS_EP, NULL, &fid_ops}, .msg = &msg, .rma = &rma};
	static struct fid_cq cq = {.fid = {FI_CLASS_CQ, NULL, &fid_ops},
				   .ops = &cq_ops};
	struct session *s = r->session;

	transport = ops;
	raw = r;
	s->fabric.fabric = &fabric;
	s->fabric.domain = &domain;
	s->endpoint.ep = &ep;
	s->endpoint.cqs[0] = &cq;
	s->endpoint.cq_count = 1;
}
