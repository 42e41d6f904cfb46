/* Taking completions. It is inline, since every message passes through here. */
#ifndef BENCH_COMPLETION_H
#define BENCH_COMPLETION_H

#include "fabric/endpoint.h"
#include "support/util.h"

/* Takes what fi_cq_read() returned; gives the number of entries, or -1. */
int link_complete(struct link *l, struct fid_cq *cq, ssize_t result);
/* Of any kinds, and from any of its children. */
void link_take_entries(struct link *l, const struct fi_cq_msg_entry *entries,
		       size_t count);
/* A child that has had completions since it was last taken, or NULL. */
struct link *link_take_touched(struct link *parent);

static inline bool is_within(const void *op, struct span span)
{
	return (uintptr_t)op + span.minus_start < span.size;
}

/* Pushes entries on a list while they fit, and returns the first that does not.
 */
static ALWAYS_INLINE const struct fi_cq_msg_entry *
take_run(const struct fi_cq_msg_entry *e, const struct fi_cq_msg_entry *last,
	 struct operation **list, struct span span, const size_t *length)
{
	const size_t wanted = length ? *length : 0;
	struct operation *head = *list;

	do {
		struct operation *op = e->op_context;

		if (!is_within(op, span) || (length && e->len != wanted))
			break;
		op->next = head;
		head = op;
	} while (++e != last);
	*list = head;
	return e;
}

/* The first `count` of l->entries, which come in runs of one kind. */
static ALWAYS_INLINE void link_take_batch(struct link *l, size_t count)
{
	const struct fi_cq_msg_entry *e = l->entries, *last = e + count, *from;

	do {
		from = e;
		if (is_within(e->op_context, l->send_span)) {
			e = take_run(e, last, &l->free_sends, l->send_span,
				     NULL);
			l->sends_pending -= (uint64_t)(e - from);
		} else {
			e = take_run(e, last, &l->spent_receives,
				     l->receive_span, &l->usual_length);
			l->counts.received += (uint64_t)(e - from);
		}
	} while (e != last && e != from);
	if (unlikely(e != last))
		link_take_entries(l, e, (size_t)(last - e));
}

#endif
