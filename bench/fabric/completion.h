/* Taking completions. The code is inline, since every message passes here. */
#ifndef BENCH_COMPLETION_H
#define BENCH_COMPLETION_H

#include "fabric/endpoint.h"
#include "support/util.h"

/* Takes what fi_cq_read() returned; gives the number of entries, or -1. */
int endpoint_complete(struct endpoint *e, struct fid_cq *cq, ssize_t result);
/* Takes entries of any kinds, the endpoint's own or its children's. */
void endpoint_take_entries(struct endpoint *e,
			   const struct fi_cq_msg_entry *entries, size_t count);
/* Returns a child with completions since it was last taken, or NULL. */
struct endpoint *endpoint_take_touched(struct endpoint *parent);

static inline bool is_within(const void *op, struct span span)
{
	return (uintptr_t)op + span.minus_start < span.size;
}

enum run_kind {
	RUN_OF_SENDS,
	RUN_OF_PAYLOADS,
	RUN_OF_CREDITS,
};

/* Pushes a run of like entries on a list; returns the entry after the run. */
static ALWAYS_INLINE const struct fi_cq_msg_entry *
take_run(const struct fi_cq_msg_entry *entry,
	 const struct fi_cq_msg_entry *last, struct operation **list,
	 struct span span, enum run_kind kind, size_t length)
{
	struct operation *head = *list;

	do {
		struct operation *op = entry->op_context;

		if (!is_within(op, span) ||
		    (kind != RUN_OF_SENDS && entry->len != length) ||
		    (kind == RUN_OF_CREDITS && op->buffer[0] != CTRL_CREDIT))
			break;
		op->next = head;
		head = op;
	} while (++entry != last);
	*list = head;
	return entry;
}

/* Takes the run that starts at `from`; returns `from` if there is none. */
static ALWAYS_INLINE const struct fi_cq_msg_entry *
take_next_run(struct endpoint *e, const struct fi_cq_msg_entry *from,
	      const struct fi_cq_msg_entry *last)
{
	const struct fi_cq_msg_entry *next;

	if (is_within(from->op_context, e->send_span)) {
		next = take_run(from, last, &e->free_sends, e->send_span,
				RUN_OF_SENDS, 0);
		e->sends_pending -= (uint64_t)(next - from);
		return next;
	}
	if (e->takes_only_ctrl)
		next = take_run(from, last, &e->spent_receives, e->receive_span,
				RUN_OF_CREDITS, e->ctrl_length);
	else
		next = take_run(from, last, &e->spent_receives, e->receive_span,
				RUN_OF_PAYLOADS, e->unchecked_length);
	e->counts.received += (uint64_t)(next - from);
	return next;
}

/* Takes the first `count` of e->entries, which come in runs of one kind. */
static ALWAYS_INLINE void endpoint_take_batch(struct endpoint *e, size_t count)
{
	const struct fi_cq_msg_entry *from = e->entries, *last = from + count;
	const struct fi_cq_msg_entry *next;

	while ((next = take_next_run(e, from, last)) != last) {
		if (unlikely(next == from)) {
			endpoint_take_entries(e, from, (size_t)(last - from));
			return;
		}
		from = next;
	}
}

#endif
