#include "ops/rotation.h"

static void move_buffers(struct endpoint *e, ptrdiff_t offset)
{
	e->memory.tx += offset;
	e->memory.rx += offset;
	e->target.tx += (uint64_t)offset;
	e->target.rx += (uint64_t)offset;
}

static int rotate_payloads(struct endpoint *e, unsigned count)
{
	struct rotation *r = &e->rotation;

	for (unsigned posted = 0; posted < count; posted++) {
		ptrdiff_t offset =
			(ptrdiff_t)memory_offset(&e->memory, r->sent);
		int ret;

		move_buffers(e, offset);
		ret = r->inner.payloads(e, 1);
		move_buffers(e, -offset);
		if (ret <= 0)
			return ret ? -1 : (int)posted;
		r->sent++;
	}
	return (int)count;
}

static int rotate_receives(struct endpoint *e)
{
	struct rotation *r = &e->rotation;

	for (struct operation *op = e->spent_receives; op; op = op->next)
		op->buffer =
			e->memory.rx + memory_offset(&e->memory, r->receives++);
	return r->inner.receives(e);
}

void rotation_enable(struct endpoint *e)
{
	e->rotation.inner = e->post;
	e->post.payloads = rotate_payloads;
	if (!e->takes_only_ctrl)
		e->post.receives = rotate_receives;
}
