#include <endian.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "support/outcome.h"
#include "workloads/scenario/buffers.h"

#define ALIGNMENT 32

static bool remaps(const struct buffers *b)
{
	return program_has(b->model->objects->program, TRAIT_REMAPS);
}

static bool registers_all(const struct objects *o)
{
	return program_has(o->program, TRAIT_REGISTERS) ||
	       compat_registers_local_buffers(o->fabric.info);
}

/* New pages at an old address catch a stale entry of a registration cache. */
static struct block *add_block(struct buffers *b, size_t stride, unsigned count,
			       bool is_target)
{
	struct objects *o = b->model->objects;
	struct block *block = &b->blocks[b->block_count];

	stride = (stride + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
	*block = (struct block){.stride = stride, .size = stride * count};
	if (remaps(b))
		block->bytes = mmap(NULL, block->size, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	else
		block->bytes = aligned_alloc(ALIGNMENT, block->size);
	if (!block->bytes || block->bytes == MAP_FAILED) {
		(void)fail(-FI_ENOMEM, "buffers of %zu bytes", block->size);
		return NULL;
	}
	b->block_count++;
	memset(block->bytes, BLANK, block->size);
	if ((is_target || registers_all(o)) &&
	    objects_register(o, block->bytes, block->size, &block->mr))
		return NULL;
	return block;
}

static size_t bytes_of(const struct step *step)
{
	return step->size *
	       (step->kind == STEP_ATOMIC ? atomic_size_of(step->datatype) : 1);
}

/* A write's first byte differs from the target's, so that its arrival shows. */
static void fill_target(const struct model *m, struct transfer *t)
{
	const struct step *step = t->step;

	if (step->kind == STEP_ATOMIC)
		memcpy(t->target, model_atomic(m, t).before, bytes_of(step));
	else if (step->kind == STEP_READ)
		memcpy(t->target, model_payload(m, t), step->size);
	else
		t->target[0] = (unsigned char)~model_payload(m, t)[0];
}

static void add_transfers(struct buffers *b, const struct step *step)
{
	struct model *m = b->model;
	const bool tags_differ = step->receiving.tagging != TAGS_ALIKE;

	b->transfers[step->number] = &m->transfers[m->transfer_count];
	for (unsigned i = 0; i < step->count; i++)
		m->transfers[m->transfer_count++] = (struct transfer){
			.step = step,
			.index = i,
			.tag = (uint64_t)(step->number + 1) << TAG_INDEX_BITS |
			       (tags_differ ? i + 1 : 0),
		};
}

static int add_own_block(struct buffers *b, const struct step *step)
{
	const struct objects *o = b->model->objects;
	const bool is_target =
		o->rank == step->to && step->kind != STEP_MESSAGE;
	size_t size = o->rank == step->to ? max_u64(step->room, bytes_of(step))
					  : bytes_of(step);
	struct block *block;

	if (step->kind == STEP_ATOMIC)
		size = 3 * MOST_ATOMIC_BYTES;
	block = add_block(b, size + (size_t)MOST_IOVS * GUARD_BYTES,
			  step->count, is_target);
	if (!(b->of_step[step->number] = block))
		return -1;
	if (!is_target)
		return 0;
	for (unsigned i = 0; i < step->count; i++) {
		struct transfer *t = b->transfers[step->number] + i;

		t->target = block->bytes + i * block->stride;
		fill_target(b->model, t);
	}
	b->targets[o->rank][step->number] = (struct target){
		htole64(compat_rma_uses_addresses(o->fabric.info)
				? (uintptr_t)block->bytes
				: 0),
		htole64(fi_mr_key(block->mr))};
	return 0;
}

int buffers_open(struct buffers *b, const struct step *first,
		 const struct step *end)
{
	struct model *m = b->model;
	const unsigned rank = m->objects->rank;

	m->phase = m->transfer_count;
	(void)model_payload(m, m->transfers);
	for (const struct step *step = first; step < end; step++) {
		const bool has_block =
			rank == step->from ||
			(rank == step->to && !step->receiving.is_multi);

		if (step->kind <= STEP_CANCEL)
			add_transfers(b, step);
		if (step_moves_data(step) && has_block &&
		    add_own_block(b, step))
			return -1;
	}
	return control_all_gather(m->objects->control, CONTROL_RMA_TARGET,
				  b->targets, sizeof(*b->targets), NULL);
}

int buffers_close(struct buffers *b)
{
	for (; b->block_count; b->block_count--) {
		struct block *block = &b->blocks[b->block_count - 1];

		if (block->mr && objects_close_one(&block->mr->fid, "a region"))
			return -1;
		if (remaps(b))
			munmap(block->bytes, block->size);
		else
			free(block->bytes);
	}
	return 0;
}

struct op *buffers_new_op(struct buffers *b, struct transfer *t,
			  enum op_role role)
{
	struct op *op = &b->model->ops[b->model->op_count];

	*op = (struct op){.role = role, .transfer = t};
	b->model->op_count++;
	return op;
}

static void describe(struct op *op, const struct block *block)
{
	for (unsigned i = 0; block->mr && i < MOST_IOVS; i++)
		op->descs[i] = fi_mr_desc(block->mr);
}

/* The iovs have unequal lengths, and a guard after each. */
static void cut(struct op *op, unsigned char *bytes, size_t size, unsigned iovs)
{
	op->iov_count = (unsigned)min_u64(iovs, max_u64(1, size));
	for (unsigned i = 0; i < op->iov_count; i++) {
		const unsigned left = op->iov_count - i;
		const size_t length =
			left == 1 ? size : max_u64(1, size / (left + 1));

		op->iovs[i].iov_base = bytes;
		op->iovs[i].iov_len = length;
		bytes += length + GUARD_BYTES;
		size -= length;
	}
}

static void lay_out_atomic(const struct model *m, struct op *op,
			   unsigned char *bytes)
{
	const struct atomic_case c = model_atomic(m, op->transfer);
	const size_t size = bytes_of(op->transfer->step);

	op->iov_count = 1;
	for (size_t i = 0; i < 3; i++)
		op->iovs[i] =
			(struct iovec){bytes + i * MOST_ATOMIC_BYTES, size};
	memcpy(bytes, c.operand, size);
	memcpy(bytes + MOST_ATOMIC_BYTES, c.compare, size);
}

void buffers_lay_out(const struct buffers *b, struct op *op)
{
	const struct transfer *t = op->transfer;
	const struct step *step = t->step;
	const struct block *block = b->of_step[step->number];
	const struct target *target = &b->targets[step->to][step->number];
	const unsigned char *payload = model_payload(b->model, t);
	const size_t offset = t->index * block->stride;

	describe(op, block);
	if (op->role != OP_TRANSMIT) {
		cut(op, block->bytes + offset, step->room,
		    step->receiving.iovs);
		return;
	}
	/* The blocks of an initiator and its target have the same stride. */
	op->remote = (struct fi_rma_iov){le64toh(target->address) + offset,
					 step->size, le64toh(target->key)};
	if (step->kind == STEP_ATOMIC) {
		lay_out_atomic(b->model, op, block->bytes + offset);
		return;
	}
	cut(op, block->bytes + offset, step->size, step->sending.iovs);
	for (unsigned i = 0; step->kind != STEP_READ && i < op->iov_count;
	     i++) {
		memcpy(op->iovs[i].iov_base, payload, op->iovs[i].iov_len);
		payload += op->iovs[i].iov_len;
	}
}

/* Once so many bytes have landed, one byte too few is left for another. */
int buffers_add_multi(struct buffers *b, struct op *op, size_t bytes)
{
	const size_t size =
		bytes + program_min_multi_recv(b->model->objects->program) - 1;
	const struct block *block = add_block(b, size + GUARD_BYTES, 1, false);

	if (!block)
		return -1;
	describe(op, block);
	cut(op, block->bytes, size, 1);
	return 0;
}

int buffers_try_region(struct objects *o)
{
	static char buffer[3000];
	struct fid_mr *mr;

	if (objects_register(o, buffer, sizeof(buffer), &mr))
		return -1;
	return objects_close_one(&mr->fid, "a region");
}
