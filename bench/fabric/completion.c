#include "fabric/completion.h"
#include "core/outcome.h"

static int report_cq_error(struct link *l, struct fid_cq *cq, ssize_t result)
{
	union compat_cq_error error;

	if (result != -FI_EAVAIL || !compat_read_cq_error(cq, &error))
		return fail(result, "fi_cq_read");
	if (l->counts_errors) {
		l->cq_errors++;
		return 1;
	}
	return fail_as(error.entry.err == FI_ETRUNC ? FAILURE_TRUNCATED_PAYLOAD
						    : FAILURE_ERROR,
		       -error.entry.err,
		       "an operation failed (provider error %d)",
		       error.entry.prov_errno);
}

/* A slot is wiped, so that a completion with no data behind it shows too. */
static NOINLINE void check_payload(const struct link *l, unsigned char *payload)
{
	memory_check_payload(&l->memory, payload, l->size);
	if (payload != l->memory.rx)
		memset(payload, 0, l->size);
}

/* A bad payload fails the trial, but is counted so that the phase can end. */
static inline void take_receive(struct link *l, const struct fi_cq_msg_entry *e)
{
	const struct operation *op = e->op_context;

	if (e->len == l->size ||
	    (e->len == CREDIT_LENGTH && l->takes_credits)) {
		if (!l->checks_payloads)
			l->usual_length = e->len;
		else if (e->len == l->size)
			check_payload(l, op->buffer);
	} else if (!(e->flags & FI_REMOTE_CQ_DATA)) {
		if (e->len == l->end_length) {
			l->counts.ended = true;
			return;
		}
		outcome_set(
			OUTCOME_FAILED, FAILURE_TRUNCATED_PAYLOAD, 0,
			"a payload arrived truncated, with %zu bytes of %zu",
			e->len, l->size);
	}
	l->counts.received++;
}

/* Contexts tell the entries apart, since providers disagree on the flags. */
static inline bool take_own(struct link *l, const struct fi_cq_msg_entry *e)
{
	struct operation *op = e->op_context;

	if (is_within(op, l->send_span)) {
		op->next = l->free_sends;
		l->free_sends = op;
		l->sends_pending--;
		return true;
	}
	if (!is_within(op, l->receive_span))
		return op == l->unsignalled;
	op->next = l->spent_receives;
	l->spent_receives = op;
	take_receive(l, e);
	return true;
}

static NOINLINE void take_for_child(struct link *parent,
				    const struct fi_cq_msg_entry *e)
{
	struct link *child = ((struct operation *)e->op_context)->owner;
	uint64_t received = child->counts.received;

	take_own(child, e);
	parent->children_received += child->counts.received - received;
	if (child->is_touched)
		return;
	child->is_touched = true;
	child->next_touched = parent->touched;
	parent->touched = child;
}

void link_take_entries(struct link *l, const struct fi_cq_msg_entry *entries,
		       size_t count)
{
	for (const struct fi_cq_msg_entry *e = entries; count--; e++) {
		if (take_own(l, e))
			continue;
		/* Remote CQ data has no context of ours unless it used up a
		 * receive. */
		if (l->has_children)
			take_for_child(l, e);
		else
			l->counts.received++;
	}
}

int link_complete(struct link *l, struct fid_cq *cq, ssize_t result)
{
	if (result > 0) {
		link_take_batch(l, (size_t)result);
		return (int)result;
	}
	return !result || result == -FI_EAGAIN ? 0
					       : report_cq_error(l, cq, result);
}

struct link *link_take_touched(struct link *parent)
{
	struct link *child = parent->touched;

	if (child) {
		parent->touched = child->next_touched;
		child->is_touched = false;
	}
	return child;
}
