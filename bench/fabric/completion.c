#include "fabric/completion.h"
#include "support/outcome.h"

/* A fetch has no receive to outgrow, yet rxd up to 2.4 ends each one so. */
static bool is_truncation(const struct endpoint *e, int error)
{
	return error == FI_ETRUNC && !e->fetches;
}

static int report_cq_error(struct endpoint *e, struct fid_cq *cq,
			   ssize_t result)
{
	union compat_cq_error error;

	if (result != -FI_EAVAIL || !compat_read_cq_error(cq, &error))
		return fail(result, "fi_cq_read");
	if (e->counts_errors) {
		e->cq_errors++;
		return 1;
	}
	return fail_as(
		is_truncation(e, error.entry.err) ? FAILURE_TRUNCATED_PAYLOAD
						  : FAILURE_ERROR,
		-error.entry.err, "an operation failed (provider error %d)",
		error.entry.prov_errno);
}

/* Checks a payload, and wipes its slot so that stale data cannot pass later. */
static NOINLINE void check_payload(const struct endpoint *e,
				   unsigned char *payload)
{
	memory_check_payload(&e->memory, payload, e->size);
	if (payload != e->memory.rx && e->memory.slots)
		memset(payload, 0, e->size);
}

static enum ctrl_type ctrl_type_of(const struct endpoint *e,
				   const struct fi_cq_msg_entry *entry)
{
	const struct operation *op = entry->op_context;

	return entry->len == e->ctrl_length ? (enum ctrl_type)op->buffer[0]
					    : CTRL_NONE;
}

static inline void take_ctrl_msg(struct endpoint *e,
				 const struct fi_cq_msg_entry *entry)
{
	enum ctrl_type type = ctrl_type_of(e, entry);

	if (type == CTRL_END) {
		e->counts.ended = true;
		return;
	}
	/* A bad message fails the trial, but counts so that the phase ends. */
	e->counts.received++;
	if (!e->takes_only_ctrl)
		outcome_set(
			OUTCOME_FAILED, FAILURE_TRUNCATED_PAYLOAD, 0,
			"a payload arrived truncated, with %zu bytes of %zu",
			entry->len, e->size);
	else if (type != CTRL_CREDIT)
		outcome_set(OUTCOME_FAILED, FAILURE_CORRUPT_PAYLOAD, 0,
			    "a control message arrived corrupted");
}

static inline void take_receive(struct endpoint *e,
				const struct fi_cq_msg_entry *entry)
{
	const struct operation *op = entry->op_context;

	if (entry->len != e->size && !(entry->flags & FI_REMOTE_CQ_DATA)) {
		take_ctrl_msg(e, entry);
		return;
	}
	if (e->checks_payloads)
		check_payload(e, op->buffer);
	e->counts.received++;
}

/* Contexts tell the entries apart, since providers disagree on the flags. */
static inline bool take_own(struct endpoint *e,
			    const struct fi_cq_msg_entry *entry)
{
	struct operation *op = entry->op_context;

	if (is_within(op, e->send_span)) {
		op->next = e->free_sends;
		e->free_sends = op;
		e->sends_pending--;
		return true;
	}
	if (!is_within(op, e->receive_span))
		return op == e->unsignalled;
	op->next = e->spent_receives;
	e->spent_receives = op;
	take_receive(e, entry);
	return true;
}

static NOINLINE void take_for_child(struct endpoint *parent,
				    const struct fi_cq_msg_entry *entry)
{
	struct endpoint *child = ((struct operation *)entry->op_context)->owner;
	uint64_t received = child->counts.received;

	if (child->take)
		child->take(child, entry);
	else
		take_own(child, entry);
	parent->children_received += child->counts.received - received;
	if (child->is_touched)
		return;
	child->is_touched = true;
	child->next_touched = parent->touched;
	parent->touched = child;
}

void endpoint_take_entries(struct endpoint *e,
			   const struct fi_cq_msg_entry *entries, size_t count)
{
	for (const struct fi_cq_msg_entry *entry = entries; count--; entry++) {
		if (take_own(e, entry))
			continue;
		/* Remote CQ data has our context only if it took a receive. */
		if (e->has_children)
			take_for_child(e, entry);
		else
			e->counts.received++;
	}
}

int endpoint_complete(struct endpoint *e, struct fid_cq *cq, ssize_t result)
{
	if (result > 0) {
		endpoint_take_batch(e, (size_t)result);
		return (int)result;
	}
	return !result || result == -FI_EAGAIN ? 0
					       : report_cq_error(e, cq, result);
}

struct endpoint *endpoint_take_touched(struct endpoint *parent)
{
	struct endpoint *child = parent->touched;

	if (child) {
		parent->touched = child->next_touched;
		child->is_touched = false;
	}
	return child;
}
