#include <endian.h>
#include <inttypes.h>
#include <stdlib.h>

#include "support/outcome.h"
#include "workloads/scenario/atomics.h"
#include "workloads/scenario/model.h"

#define PAYLOAD_STRIDE 13
#define wrong(...) fail_as(FAILURE_WRONG_COMPLETION, 0, __VA_ARGS__)

static unsigned number_of(const struct model *m, const struct transfer *t)
{
	return (unsigned)(t - m->transfers);
}

/* The main thread calls this first, as it prepares a phase. */
const unsigned char *model_payload(const struct model *m,
				   const struct transfer *t)
{
	static uint64_t
		noise[(LARGEST_TRANSFER + MOST_TRANSFERS * PAYLOAD_STRIDE) / 8 +
		      1];

	if (!noise[0])
		for (uint64_t i = 0, dice = 1; i < ARRAY_SIZE(noise); i++)
			noise[i] = htole64(dice_roll(&dice));
	return (unsigned char *)noise +
	       (size_t)number_of(m, t) * PAYLOAD_STRIDE;
}

struct atomic_case model_atomic(const struct model *m, const struct transfer *t)
{
	struct atomic_case c = {.datatype = t->step->datatype,
				.op = t->step->op,
				.elements = t->step->size};

	atomic_work_out(&c, m->objects->program->seed * MOST_STEPS * 1024 +
				    (uint64_t)t->step->number * 1024 +
				    t->index);
	return c;
}

uint32_t model_cq_data(const struct model *m, const struct transfer *t)
{
	return UINT32_C(0xda7a0000) + number_of(m, t);
}

bool op_completes(const struct op *op)
{
	const struct sending *s = &op->transfer->step->sending;

	return op->role != OP_TRANSMIT ||
	       (s->form != FORM_INJECT && !s->is_silent);
}

const char *op_words(const struct op *op)
{
	static const char *const transmits[] = {[STEP_MESSAGE] = "a send",
						[STEP_WRITE] = "an RMA write",
						[STEP_READ] = "an RMA read",
						[STEP_ATOMIC] = "an atomic"};
	static const char *const others[] = {
		[OP_RECEIVE] = "a receive",
		[OP_MULTI_RECV] = "an FI_MULTI_RECV buffer",
		[OP_PEEK] = "a peek",
		[OP_CANCELLED] = "a cancelled receive"};

	return op->role == OP_TRANSMIT ? transmits[op->transfer->step->kind]
				       : others[op->role];
}

/* Returns the offset of the first byte that differs, or else `size`. */
static size_t first_difference(const struct iovec *iov,
			       const unsigned char *payload, size_t size)
{
	for (size_t done = 0; done < size; done += iov++->iov_len) {
		const unsigned char *bytes = iov->iov_base;
		size_t same = 0;

		if (!memcmp(bytes, payload + done,
			    min_u64(iov->iov_len, size - done)))
			continue;
		while (same + 1 < iov->iov_len &&
		       bytes[same] == payload[done + same])
			same++;
		return done + same;
	}
	return size;
}

static bool is_guarded(const unsigned char *end)
{
	return end[0] == BLANK && !memcmp(end, end + 1, GUARD_BYTES - 1);
}

static int check_guards(const struct op *op)
{
	for (unsigned i = 0; i < op->iov_count; i++)
		if (!is_guarded((unsigned char *)op->iovs[i].iov_base +
				op->iovs[i].iov_len))
			return fail_as(FAILURE_CORRUPT_PAYLOAD, 0,
				       "%s wrote past the end of its buffer",
				       op_words(op));
	return 0;
}

static int check_bytes(const struct model *m, const struct transfer *t,
		       const struct iovec *iovs, const char *what)
{
	const size_t size = t->step->size;
	const size_t at = first_difference(iovs, model_payload(m, t), size);

	if (at == size)
		return 0;
	return fail_as(FAILURE_CORRUPT_PAYLOAD, 0,
		       "%s arrived corrupted at byte %zu of %zu", what, at,
		       size);
}

static int check_flags(const char *what, uint64_t flags, uint64_t wanted)
{
	const uint64_t lacking = wanted & ~flags;

	if (!lacking)
		return 0;
	return wrong("the completion of %s lacks %s", what,
		     fi_tostr(&lacking, FI_TYPE_CQ_EVENT_FLAGS));
}

static uint64_t message_flag(const struct step *step)
{
	return step->is_tagged ? FI_TAGGED : FI_MSG;
}

static int take_transmit(const struct model *m, const struct op *op,
			 const struct fi_cq_tagged_entry *entry)
{
	const struct transfer *t = op->transfer;
	const struct step *step = t->step;
	uint64_t flags = FI_SEND | message_flag(step);

	if (step->kind == STEP_READ &&
	    (check_bytes(m, t, op->iovs, "an RMA read") || check_guards(op)))
		return -1;
	if (step->kind == STEP_ATOMIC && step->fetches) {
		const struct atomic_case c = model_atomic(m, t);

		if (!atomic_equals(&c, op->iovs[2].iov_base, c.before))
			return fail_as(FAILURE_CORRUPT_PAYLOAD, 0,
				       "an atomic fetched a wrong value");
	}
	if (step->kind == STEP_ATOMIC)
		flags = FI_ATOMIC;
	else if (step->kind != STEP_MESSAGE)
		flags = FI_RMA | (step->kind == STEP_READ ? FI_READ : FI_WRITE);
	return check_flags(op_words(op), entry->flags, flags);
}

/* A landing is where a completion says that a message lies. */
struct landing {
	const struct op *op;
	const struct iovec *iovs;
	size_t room;
	const struct fi_cq_tagged_entry *entry;
};

static bool could_match(const struct model *m, const struct op *op,
			const struct transfer *t)
{
	const struct step *step = op->transfer->step;

	return steps_share_receives(step, t->step, m->objects->is_rdm) &&
	       (t == op->transfer || step->receiving.tagging != TAGS_REVERSED);
}

/* Rates how well a message agrees with what landed. */
static unsigned likeness(const struct model *m, const struct landing *l,
			 const struct transfer *t)
{
	const struct step *step = t->step;
	const size_t size = min_u64(min_u64(step->size, l->entry->len), 8);
	const bool begins_alike =
		first_difference(l->iovs, model_payload(m, t), size) == size;
	const bool has_its_data =
		step->sending.has_data &&
		(l->entry->flags & FI_REMOTE_CQ_DATA) &&
		(uint32_t)l->entry->data == model_cq_data(m, t);

	return 16 * (begins_alike && size == 8) + 8 * has_its_data +
	       4 * (step->is_tagged && l->entry->tag == t->tag) +
	       2 * (begins_alike && step->size == l->entry->len) +
	       !t->has_landed;
}

/* Finds the message that landed. Of several alike, it takes the one due. */
static struct transfer *identify(struct model *m, const struct landing *l)
{
	struct transfer *best = l->op->transfer;
	unsigned most = likeness(m, l, best);

	for (unsigned i = m->phase; i < m->transfer_count; i++) {
		struct transfer *t = &m->transfers[i];
		const unsigned like =
			could_match(m, l->op, t) ? likeness(m, l, t) : 0;

		if (like > most) {
			best = t;
			most = like;
		}
	}
	return best;
}

static int check_envelope(const struct model *m, const struct transfer *t,
			  const struct fi_cq_tagged_entry *entry)
{
	const struct step *step = t->step;

	if (entry->len != step->size)
		return wrong("a message of %zu bytes completed with length %zu",
			     step->size, entry->len);
	if (step->is_tagged && entry->tag != t->tag)
		return wrong("a message with tag %#" PRIx64
			     " completed with tag %#" PRIx64,
			     t->tag, entry->tag);
	if (step->sending.has_data != !!(entry->flags & FI_REMOTE_CQ_DATA))
		return wrong("a message %s CQ data completed %s "
			     "FI_REMOTE_CQ_DATA",
			     step->sending.has_data ? "with" : "without",
			     step->sending.has_data ? "without" : "with");
	if (step->sending.has_data &&
	    (uint32_t)entry->data != model_cq_data(m, t))
		return wrong("a message completed with the wrong CQ data");
	return 0;
}

/* A rank that inserts addresses late may not yet know the sender. */
static int check_source(const struct model *m, const struct transfer *t,
			fi_addr_t source)
{
	const struct objects *o = m->objects;

	if (!program_has(o->program, TRAIT_SOURCE) ||
	    program_has(o->program, TRAIT_LATE_ADDRESSES) ||
	    source == o->fabric.addresses[t->step->from])
		return 0;
	return wrong("a message completed with %s source address",
		     source == FI_ADDR_NOTAVAIL ? "no" : "the wrong");
}

static int take_message(struct model *m, const struct landing *l,
			fi_addr_t source, size_t offset)
{
	struct transfer *t;

	if (l->entry->len > l->room)
		return wrong("a message completed with length %zu, in a buffer "
			     "of %zu bytes",
			     l->entry->len, l->room);
	t = identify(m, l);
	if (t->has_landed)
		return fail_as(FAILURE_DUPLICATE_PAYLOAD, 0,
			       "a message arrived twice");
	if (check_envelope(m, t, l->entry) ||
	    check_bytes(m, t, l->iovs, "a message") || check_guards(l->op) ||
	    check_source(m, t, source))
		return -1;
	t->place = (uint64_t)(l->op - m->ops) << 32 | offset;
	t->has_landed = true;
	return check_flags("a receive", l->entry->flags,
			   FI_RECV | message_flag(t->step));
}

static int take_receive(struct model *m, const struct op *op,
			const struct fi_cq_tagged_entry *entry,
			fi_addr_t source)
{
	const struct landing l = {op, op->iovs, op->transfer->step->room,
				  entry};

	return take_message(m, &l, source, 0);
}

/* The buffer's release may be an entry of its own, or come with a message. */
static int take_slice(struct model *m, const struct op *op,
		      const struct fi_cq_tagged_entry *entry, fi_addr_t source)
{
	const size_t offset =
		(uintptr_t)entry->buf - (uintptr_t)op->iovs[0].iov_base;
	const struct iovec slice = {entry->buf, entry->len};
	const struct landing l = {op, &slice, op->iovs[0].iov_len - offset,
				  entry};

	if ((entry->flags & FI_MULTI_RECV) && !entry->len)
		return 0;
	if (offset >= op->iovs[0].iov_len)
		return wrong("a message completed outside its FI_MULTI_RECV "
			     "buffer");
	return take_message(m, &l, source, offset);
}

bool model_target_is_right(const struct model *m, const struct transfer *t)
{
	const struct step *step = t->step;
	struct atomic_case c;

	if (step->kind != STEP_ATOMIC)
		return !memcmp(t->target, model_payload(m, t), step->size) &&
		       is_guarded(t->target + step->size);
	c = model_atomic(m, t);
	return atomic_equals(&c, t->target, c.after) &&
	       is_guarded(t->target + step->size * atomic_size_of(c.datatype));
}

static int take_remote_write(struct model *m,
			     const struct fi_cq_tagged_entry *entry)
{
	const uint32_t number =
		(uint32_t)entry->data - model_cq_data(m, m->transfers);
	struct transfer *t = &m->transfers[number % MOST_TRANSFERS];

	if (number < m->phase || number >= m->transfer_count || !t->target ||
	    !t->step->sending.has_data || t->has_landed)
		return wrong("a target got a completion for no RMA write");
	if (check_bytes(m, t, &(struct iovec){t->target, t->step->size},
			"an RMA write"))
		return -1;
	t->has_landed = true;
	return check_flags("a write's target", entry->flags, FI_REMOTE_CQ_DATA);
}

/* Finds the operation that awaits a completion with this context, or fails. */
static struct op *posted_op(struct model *m, void *context)
{
	const size_t offset = (uintptr_t)context - (uintptr_t)m->ops;
	struct op *op = context;

	if (offset % sizeof(*op) || offset / sizeof(*op) >= m->op_count)
		(void)wrong("a completion has a context that was never posted");
	else if (op->state == OP_DONE && op->role == OP_MULTI_RECV)
		(void)wrong(
			"a message completed after its FI_MULTI_RECV buffer "
			"was released");
	else if (!op_completes(op))
		(void)wrong("%s completed, which asked for no completion",
			    op_words(op));
	else if (op->state != OP_POSTED)
		(void)wrong("an operation completed twice");
	else
		return op;
	return NULL;
}

static int take_own(struct model *m, struct op *op,
		    const struct fi_cq_tagged_entry *entry, fi_addr_t source)
{
	switch (op->role) {
	case OP_TRANSMIT:
		return take_transmit(m, op, entry);
	case OP_RECEIVE:
		return take_receive(m, op, entry, source);
	case OP_MULTI_RECV:
		return take_slice(m, op, entry, source);
	case OP_PEEK:
		op->has_found = true;
		return check_envelope(m, op->transfer, entry);
	default:
		return wrong("a cancelled receive completed, with no message "
			     "to match it");
	}
}

int model_take(struct model *m, const struct fi_cq_tagged_entry *entry,
	       fi_addr_t source)
{
	struct op *op;

	m->completions++;
	if (entry->flags & FI_REMOTE_WRITE)
		return take_remote_write(m, entry);
	if (!(op = posted_op(m, entry->op_context)) ||
	    take_own(m, op, entry, source))
		return -1;
	if (op->role != OP_MULTI_RECV || (entry->flags & FI_MULTI_RECV))
		op->state = OP_DONE;
	return 0;
}

int model_take_error(struct model *m, const struct fi_cq_err_entry *entry)
{
	const size_t offset = (uintptr_t)entry->op_context - (uintptr_t)m->ops;
	const int error = abs(entry->err);
	struct op *op = entry->op_context;

	m->completions++;
	if (offset % sizeof(*op) || offset / sizeof(*op) >= m->op_count)
		return fail(-error, "an operation failed");
	if (op->state != OP_POSTED ||
	    !((op->role == OP_CANCELLED && error == FI_ECANCELED) ||
	      (op->role == OP_PEEK && error == FI_ENOMSG)))
		return fail(-error, "%s failed", op_words(op));
	op->state = OP_DONE;
	return 0;
}

static bool must_precede(const struct model *m, const struct transfer *one,
			 const struct transfer *later)
{
	return one->step->from == later->step->from &&
	       one->step->receiving.tagging != TAGS_REVERSED &&
	       steps_share_receives(one->step, later->step, m->objects->is_rdm);
}

int model_check_order(const struct model *m)
{
	const struct transfer *end = m->transfers + m->transfer_count;

	if (!program_has(m->objects->program, TRAIT_ORDER))
		return 0;
	for (const struct transfer *t = m->transfers + m->phase; t < end; t++) {
		const struct transfer *next = t + 1;

		if (t->step->kind != STEP_MESSAGE || !t->has_landed)
			continue;
		while (next < end && !must_precede(m, t, next))
			next++;
		if (next < end && next->place < t->place)
			return wrong("a message overtook an earlier one, in "
				     "spite of FI_ORDER_SAS");
	}
	return 0;
}
