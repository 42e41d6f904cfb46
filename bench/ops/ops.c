/* Posting on a link. Nothing here allocates. */
#include "core/outcome.h"
#include "fabric/endpoint.h"

#define TAG 1
#define SIGNAL_EVERY 16

typedef ssize_t post_fn(struct link *l, size_t length, struct operation *op);

static ssize_t post_send(struct link *l, size_t length, struct operation *op)
{
	return fi_send(l->ep, l->memory.tx, length, l->memory.desc, l->peer,
		       op);
}

static ssize_t post_tagged(struct link *l, size_t length, struct operation *op)
{
	return fi_tsend(l->ep, l->memory.tx, length, l->memory.desc, l->peer,
			TAG, op);
}

static ssize_t post_read(struct link *l, size_t length, struct operation *op)
{
	return fi_read(l->ep, l->memory.rx, length, l->memory.desc, l->peer,
		       l->target.tx, l->target.key, op);
}

static ssize_t post_write(struct link *l, size_t length, struct operation *op)
{
	return fi_write(l->ep, l->memory.tx, length, l->memory.desc, l->peer,
			l->target.rx, l->target.key, op);
}

static ssize_t post_write_data(struct link *l, size_t length,
			       struct operation *op)
{
	return fi_writedata(l->ep, l->memory.tx, length, l->memory.desc, TAG,
			    l->peer, l->target.rx, l->target.key, op);
}

/* A send whose flags say whether it completes, whatever the endpoint's do. */
static ssize_t post_flagged(struct link *l, size_t length, struct operation *op)
{
	uint64_t flags = op == l->unsignalled ? 0 : FI_COMPLETION;
	struct iovec iov = {l->memory.tx, length};
	struct fi_msg plain = {&iov, &l->memory.desc, 1, l->peer, op, 0};
	struct fi_msg_tagged tagged = {
		&iov, &l->memory.desc, 1, l->peer, TAG, 0, op, 0};

	if (l->transfer == TRANSFER_TAGGED)
		return fi_tsendmsg(l->ep, &tagged, flags);
	return fi_sendmsg(l->ep, &plain, flags);
}

static int stopped_by(ssize_t ret, unsigned posted)
{
	if (ret == -FI_EAGAIN)
		return (int)posted;
	if (ret == -FI_ENOSYS || ret == -FI_EOPNOTSUPP)
		return unsupported(ret, "the provider lacks this operation");
	return fail(ret, "posting an operation");
}

/* Inlined, so that each caller gets a loop with no indirect call of ours. */
static ALWAYS_INLINE int post_signalled(struct link *l, post_fn *post,
					size_t length, unsigned count)
{
	const unsigned wanted =
		(unsigned)min_u64(count, l->depth - l->sends_pending);
	struct operation *op = l->free_sends;
	ssize_t ret = 0;
	unsigned left;

	for (left = wanted; left; left--) {
		ret = post(l, length, op);
		if (unlikely(ret))
			break;
		op = op->next;
	}
	l->free_sends = op;
	l->sends_pending += wanted - left;
	return ret ? stopped_by(ret, wanted - left) : (int)wanted;
}

static ALWAYS_INLINE int post_one(struct link *l, post_fn *post, size_t length)
{
	struct operation *op = l->free_sends;
	ssize_t ret = op ? post(l, length, op) : -FI_EAGAIN;

	if (unlikely(ret))
		return stopped_by(ret, 0);
	l->free_sends = l->free_sends->next;
	l->sends_pending++;
	return 1;
}

static int post_injected(struct link *l, unsigned count)
{
	for (unsigned posted = 0; posted < count; posted++) {
		ssize_t ret = l->transfer == TRANSFER_TAGGED
				      ? fi_tinject(l->ep, l->memory.tx, l->size,
						   l->peer, TAG)
				      : fi_inject(l->ep, l->memory.tx, l->size,
						  l->peer);

		if (unlikely(ret))
			return stopped_by(ret, posted);
	}
	return (int)count;
}

static int post_selectively(struct link *l, unsigned count)
{
	for (unsigned posted = 0; posted < count; posted++) {
		ssize_t ret;

		if ((l->counts.sent + posted) % SIGNAL_EVERY == 0) {
			ret = post_one(l, post_flagged, l->size);
			if (ret <= 0)
				return ret ? -1 : (int)posted;
			continue;
		}
		ret = post_flagged(l, l->size, l->unsignalled);
		if (unlikely(ret))
			return stopped_by(ret, posted);
	}
	return (int)count;
}

static int post_payloads(struct link *l, unsigned count)
{
	if (l->inject)
		return post_injected(l, count);
	if (l->selective)
		return post_selectively(l, count);
	switch (l->transfer) {
	case TRANSFER_SEND:
		return post_signalled(l, post_send, l->size, count);
	case TRANSFER_TAGGED:
		return post_signalled(l, post_tagged, l->size, count);
	case TRANSFER_READ:
		return post_signalled(l, post_read, l->size, count);
	case TRANSFER_WRITE:
		return post_signalled(l, post_write, l->size, count);
	default:
		return post_signalled(l, post_write_data, l->size, count);
	}
}

int link_post(struct link *l, unsigned count)
{
	int posted = post_payloads(l, count);

	if (posted > 0)
		l->counts.sent += (unsigned)posted;
	return posted;
}

int link_post_note(struct link *l, enum note note)
{
	size_t length = note == NOTE_END ? l->end_length : CREDIT_LENGTH;

	if (l->selective)
		return post_one(l, post_flagged, length);
	if (l->transfer == TRANSFER_TAGGED)
		return post_one(l, post_tagged, length);
	return post_one(l, post_send, length);
}

static ssize_t post_receive(struct link *l, size_t length, struct operation *op)
{
	return fi_recv(l->ep, op->buffer, length, l->memory.desc,
		       FI_ADDR_UNSPEC, op);
}

static ssize_t post_tagged_receive(struct link *l, size_t length,
				   struct operation *op)
{
	return fi_trecv(l->ep, op->buffer, length, l->memory.desc,
			FI_ADDR_UNSPEC, TAG, 0, op);
}

static ALWAYS_INLINE int refill_with(struct link *l, post_fn *post)
{
	size_t length = max_u64(l->size, LONGEST_NOTE);
	struct operation *op;
	ssize_t ret = 0;

	for (op = l->spent_receives; op; op = op->next) {
		ret = post(l, length, op);
		if (unlikely(ret))
			break;
	}
	l->spent_receives = op;
	return ret ? stopped_by(ret, 0) : 0;
}

int link_refill(struct link *l)
{
	if (l->transfer == TRANSFER_TAGGED)
		return refill_with(l, post_tagged_receive);
	return refill_with(l, post_receive);
}
