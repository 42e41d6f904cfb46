/*
 * The loops that post a batch. Each file in ops/ inlines them around its own
 * libfabric call, so a batch costs one indirect call of ours, and a message
 * none. Nothing here allocates.
 */
#ifndef BENCH_POST_H
#define BENCH_POST_H

#include "fabric/endpoint.h"
#include "support/outcome.h"

#define SIGNAL_EVERY 16

typedef ssize_t post_fn(struct endpoint *e, void *buffer, size_t length,
			struct operation *op);

static inline int stopped_by(ssize_t ret, unsigned posted)
{
	if (ret == -FI_EAGAIN)
		return (int)posted;
	if (ret == -FI_ENOSYS || ret == -FI_EOPNOTSUPP)
		return unsupported(ret, "the provider lacks this operation");
	return fail(ret, "posting an operation");
}

static ALWAYS_INLINE int post_signalled(struct endpoint *e, post_fn *post,
					unsigned count)
{
	const unsigned wanted =
		(unsigned)min_u64(count, e->depth - e->sends_pending);
	struct operation *op = e->free_sends;
	const size_t length = e->size;
	ssize_t ret = 0;
	unsigned left;

	for (left = wanted; left; left--) {
		ret = post(e, e->memory.tx, length, op);
		if (unlikely(ret))
			break;
		op = op->next;
	}
	e->free_sends = op;
	e->sends_pending += wanted - left;
	e->counts.sent += wanted - left;
	return ret ? stopped_by(ret, wanted - left) : (int)wanted;
}

static ALWAYS_INLINE int post_one(struct endpoint *e, post_fn *post,
				  void *buffer, size_t length)
{
	struct operation *op = e->free_sends;
	ssize_t ret = op ? post(e, buffer, length, op) : -FI_EAGAIN;

	if (unlikely(ret))
		return stopped_by(ret, 0);
	e->free_sends = e->free_sends->next;
	e->sends_pending++;
	return 1;
}

static ALWAYS_INLINE int post_ctrl_msg(struct endpoint *e, post_fn *post,
				       enum ctrl_type type)
{
	return post_one(e, post, memory_ctrl_msg(&e->memory, type),
			e->ctrl_length);
}

static ALWAYS_INLINE int post_injected(struct endpoint *e, post_fn *inject,
				       unsigned count)
{
	for (unsigned posted = 0; posted < count; posted++) {
		ssize_t ret = inject(e, e->memory.tx, e->size, NULL);

		if (unlikely(ret))
			return stopped_by(ret, posted);
		e->counts.sent++;
	}
	return (int)count;
}

/* `post` must ask for a completion unless its operation is e->unsignalled. */
static ALWAYS_INLINE int post_selectively(struct endpoint *e, post_fn *post,
					  unsigned count)
{
	for (unsigned posted = 0; posted < count; posted++, e->counts.sent++) {
		ssize_t ret;

		if (e->counts.sent % SIGNAL_EVERY == 0) {
			ret = post_one(e, post, e->memory.tx, e->size);
			if (ret <= 0)
				return ret ? -1 : (int)posted;
			continue;
		}
		ret = post(e, e->memory.tx, e->size, e->unsignalled);
		if (unlikely(ret))
			return stopped_by(ret, posted);
	}
	return (int)count;
}

static inline uint64_t completion_flag(const struct endpoint *e,
				       const struct operation *op)
{
	return op == e->unsignalled ? 0 : FI_COMPLETION;
}

static ALWAYS_INLINE int post_receives(struct endpoint *e, post_fn *receive)
{
	const size_t length = e->receive_length;
	struct operation *op;
	ssize_t ret = 0;

	for (op = e->spent_receives; op; op = op->next) {
		ret = receive(e, op->buffer, length, op);
		if (unlikely(ret))
			break;
	}
	e->spent_receives = op;
	return ret ? stopped_by(ret, 0) : 0;
}

#endif
