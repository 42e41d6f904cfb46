#include <inttypes.h>

#include "core/watchdog.h"
#include "support/outcome.h"
#include "workloads/scenario/footprint.h"
#include "workloads/scenario/phase.h"
#include "workloads/scenario/post.h"

/*
 * These times only decide which paths a program takes, and never its result.
 * A provider says FI_EAGAIN while it connects, and that is worth waiting for.
 */
#define FOR_A_POST_NS (30 * NS_PER_MS)
#define TO_LAND_NS (300 * NS_PER_US)

#define PATIENCE_FOR_OTHERS 4
#define POLLS_FOR_A_LOOK_AT_PEERS 256
#define CYCLES 50
#define LEAST_LEAK_OF_A_CYCLE 16

void runner_reset(struct runner *r)
{
	r->buffers.model = r->reader.model = &r->model;
	r->model.objects = &r->objects;
	r->model.transfer_count = 0;
	r->model.op_count = 0;
	r->transmitted = 0;
}

void runner_enter(const struct runner *r, const char *stage)
{
	watchdog_enter(stage);
	watchdog_arm(PATIENCE_FOR_OTHERS * r->patience_ns);
}

static bool is_lacking(ssize_t ret)
{
	return ret == -FI_ENOSYS || ret == -FI_EOPNOTSUPP;
}

/* Returns 1 if the operation has to wait. */
static int try_post(struct runner *r, struct op *op)
{
	const struct step *step = op->transfer->step;
	const bool transmits = op->role == OP_TRANSMIT;
	ssize_t ret;

	if ((transmits || step->receiving.is_directed) &&
	    objects_insert(&r->objects, transmits ? step->to : step->from))
		return -1;
	/* The other thread may take its completion before the call returns. */
	op->state = op_completes(op) ? OP_POSTED : OP_DONE;
	ret = post_op(&r->model, op);
	if (ret == -FI_EAGAIN) {
		op->state = OP_WAITING;
		return 1;
	}
	if (op->role == OP_PEEK && is_lacking(ret))
		op->state = OP_DONE;
	else if (ret)
		return fail(ret, "%s",
			    transmits ? post_transmit_name(step)
				      : post_receive_name(step));
	r->transmitted += transmits;
	/* An injected buffer is ours again at once. */
	if (transmits && step->sending.form == FORM_INJECT)
		memset(op->iovs[0].iov_base, 0, op->iovs[0].iov_len);
	return 0;
}

static bool is_empty(const struct backlog *b)
{
	return b->first == b->end;
}

static int post_backlog(struct runner *r, struct backlog *b)
{
	int ret = 0;

	while (!is_empty(b) && !(ret = try_post(r, b->ops[b->first])))
		b->first++;
	return ret < 0 ? -1 : 0;
}

static void enqueue(struct runner *r, struct op *op)
{
	struct backlog *b =
		op->role == OP_TRANSMIT ? &r->transmits : &r->receives;

	b->ops[b->end++] = op;
}

static size_t bytes_to_come(const struct model *m, const struct step *step)
{
	size_t bytes = 0;

	for (unsigned i = m->phase; i < m->transfer_count; i++)
		if (!m->transfers[i].has_landed &&
		    steps_share_receives(step, m->transfers[i].step, true))
			bytes += m->transfers[i].step->size;
	return bytes;
}

/*
 * The first buffer takes half of the messages. No buffer is larger than what is
 * to come needs, so the provider must release the last one too.
 */
static int renew_multi(struct runner *r, struct transfer *t)
{
	size_t bytes;

	if (r->multi && r->multi->state != OP_DONE)
		return 0;
	if (!(bytes = bytes_to_come(&r->model, t->step)))
		return 0;
	bytes = r->multi ? bytes : bytes / 2;
	r->multi = buffers_new_op(&r->buffers, t, OP_MULTI_RECV);
	enqueue(r, r->multi);
	return buffers_add_multi(&r->buffers, r->multi, bytes);
}

static int progress(void *context)
{
	struct runner *r = context;

	if (!(++r->polls % POLLS_FOR_A_LOOK_AT_PEERS) &&
	    control_check_peers(r->objects.control))
		return -1;
	if ((r->multi && renew_multi(r, r->multi->transfer)) ||
	    post_backlog(r, &r->receives) || post_backlog(r, &r->transmits))
		return -1;
	return reader_poll(&r->reader);
}

static int barrier(struct runner *r)
{
	const struct control_idle idle = {progress, r, .never_sleeps = true};

	runner_enter(r, "waiting for the other ranks");
	return control_barrier(r->objects.control, &idle);
}

/* Gives what all ranks have posted so far the time to arrive. */
static int let_traffic_land(struct runner *r)
{
	const uint64_t end = now_ns() + FOR_A_POST_NS;

	while (!is_empty(&r->transmits) && now_ns() < end)
		if (progress(r))
			return -1;
	if (barrier(r))
		return -1;
	for (const uint64_t landed = now_ns() + TO_LAND_NS; now_ns() < landed;)
		if (progress(r))
			return -1;
	return progress(r);
}

/* Makes progress until `awaited` names nothing, or completions stop. */
static int await(struct runner *r,
		 const char *(*awaited)(struct runner *r, const void *context),
		 const void *context)
{
	uint64_t seen = UINT64_MAX;

	for (const char *stage; (stage = awaited(r, context));) {
		watchdog_enter(stage);
		if (seen != r->model.completions)
			watchdog_arm(r->patience_ns);
		seen = r->model.completions;
		if (progress(r))
			return -1;
	}
	return 0;
}

static const char *awaited_op(struct runner *r, const void *context)
{
	const struct op *op = context;

	(void)r;
	if (op->state == OP_DONE)
		return NULL;
	if (op->role == OP_CANCELLED)
		return "waiting for a cancelled receive to say so";
	return op->role == OP_PEEK ? "waiting for a peek to complete"
				   : "waiting for completions";
}

static const char *awaited_traffic(struct runner *r, const void *unused)
{
	const struct model *m = &r->model;
	const char *stage = NULL;

	(void)unused;
	while (r->first_op < m->op_count &&
	       !(stage = awaited_op(r, &m->ops[r->first_op])))
		r->first_op++;
	for (unsigned i = m->phase; !stage && i < m->transfer_count; i++) {
		const struct step *step = m->transfers[i].step;

		if (step->to == r->objects.rank &&
		    !m->transfers[i].has_landed &&
		    (step->kind == STEP_MESSAGE || step->sending.has_data))
			stage = "waiting for completions";
	}
	return stage;
}

static const char *awaited_counter(struct runner *r, const void *unused)
{
	(void)unused;
	return fi_cntr_read(r->objects.counter) < r->transmitted
		       ? "waiting for the counter"
		       : NULL;
}

static int check_counter(struct runner *r)
{
	uint64_t count;

	if (!r->objects.counter)
		return 0;
	if (await(r, awaited_counter, NULL))
		return -1;
	if ((count = fi_cntr_read(r->objects.counter)) == r->transmitted)
		return 0;
	return fail_as(FAILURE_WRONG_COMPLETION, 0,
		       "the counter says %" PRIu64 " after %" PRIu64
		       " operations",
		       count, r->transmitted);
}

/* Its initiator's completion need not mean that a write has arrived. */
static int await_target(struct runner *r, const struct transfer *t)
{
	const uint64_t end = now_ns() + r->patience_ns;

	for (unsigned polls = 0; !model_target_is_right(&r->model, t);
	     polls++) {
		if (polls > 1000 && now_ns() > end)
			return fail_as(FAILURE_CORRUPT_PAYLOAD, 0,
				       "the target of %s holds wrong data",
				       t->step->kind == STEP_ATOMIC
					       ? "an atomic"
					       : "RMA");
		if (progress(r))
			return -1;
	}
	return 0;
}

/* A peek may find nothing yet. The receive then is a plain one. */
static int peek(struct runner *r, struct op *op)
{
	op->role = OP_PEEK;
	enqueue(r, op);
	if (await(r, awaited_op, op))
		return -1;
	op->role = OP_RECEIVE;
	op->state = OP_WAITING;
	return 0;
}

/* With a poll before each, a receive may meet a message that has half come. */
static int hurry(struct runner *r)
{
	watchdog_arm(r->patience_ns);
	return reader_poll(&r->reader) ?: post_backlog(r, &r->receives);
}

static int receive(struct runner *r, const struct step *step)
{
	struct transfer *first = r->buffers.transfers[step->number];
	const bool is_reversed = step->receiving.tagging == TAGS_REVERSED;
	const bool hurries =
		step->is_late && program_has(r->objects.program, TRAIT_HURRIES);

	if (r->objects.rank != step->to)
		return 0;
	if (step->receiving.is_multi)
		return renew_multi(r, first) ?: post_backlog(r, &r->receives);
	for (unsigned i = 0; i < step->count; i++) {
		struct op *op = buffers_new_op(
			&r->buffers,
			first + (is_reversed ? step->count - 1 - i : i),
			OP_RECEIVE);

		if (step->receiving.peeking && peek(r, op))
			return -1;
		buffers_lay_out(&r->buffers, op);
		enqueue(r, op);
		if (hurries && hurry(r))
			return -1;
	}
	return post_backlog(r, &r->receives);
}

static int transmit(struct runner *r, const struct step *step)
{
	if (r->objects.rank != step->from)
		return 0;
	for (unsigned i = 0; i < step->count; i++) {
		struct op *op = buffers_new_op(
			&r->buffers, r->buffers.transfers[step->number] + i,
			OP_TRANSMIT);

		buffers_lay_out(&r->buffers, op);
		enqueue(r, op);
	}
	return post_backlog(r, &r->transmits);
}

/* The receive has no buffer, and a tag that no rank sends. */
static int cancel(struct runner *r, const struct step *step)
{
	struct op *op = buffers_new_op(
		&r->buffers, r->buffers.transfers[step->number], OP_CANCELLED);
	ssize_t ret;

	enqueue(r, op);
	while (op->state == OP_WAITING)
		if (progress(r))
			return -1;
	ret = fi_cancel(&r->objects.eps[0]->fid, op);
	if (is_lacking(ret))
		op->state = OP_DONE;
	return ret && !is_lacking(ret) ? fail(ret, "fi_cancel") : 0;
}

static int act_amid_traffic(struct runner *r, const struct step *step)
{
	struct objects *o = &r->objects;

	runner_enter(r, "calling libfabric amid traffic");
	switch (step->kind) {
	case STEP_CANCEL:
		return cancel(r, step);
	case STEP_OWN_ADDRESS:
		return o->is_inserted[o->rank] ? objects_remove(o, o->rank)
					       : objects_insert(o, o->rank);
	case STEP_REGION:
		return buffers_try_region(o);
	case STEP_OPTION:
		return objects_try_option(o);
	default:
		return objects_try_spare_endpoint(o);
	}
}

static int take_step(struct runner *r, const struct step *step)
{
	watchdog_enter("posting");
	watchdog_arm(r->patience_ns);
	if (step->kind == STEP_MESSAGE && !step->is_late && receive(r, step))
		return -1;
	if (step_moves_data(step))
		return transmit(r, step);
	if (step->kind >= STEP_SETTLE)
		return 0;
	if (let_traffic_land(r) ||
	    (r->objects.rank == step->to && act_amid_traffic(r, step)))
		return -1;
	return barrier(r);
}

static int receive_late(struct runner *r, const struct step *first,
			const struct step *end)
{
	bool has_landed = program_has(r->objects.program, TRAIT_HURRIES);

	for (const struct step *step = first; step < end; step++) {
		if (!step->is_late)
			continue;
		if ((!has_landed && let_traffic_land(r)) || receive(r, step))
			return -1;
		has_landed = true;
	}
	return 0;
}

static int settle(struct runner *r)
{
	const struct model *m = &r->model;

	if (await(r, awaited_traffic, NULL) || model_check_order(m) ||
	    barrier(r))
		return -1;
	runner_enter(r, "waiting for data at a target");
	for (unsigned i = m->phase; i < m->transfer_count; i++)
		if (m->transfers[i].target && await_target(r, &m->transfers[i]))
			return -1;
	/* One more read finds a completion that comes twice. */
	if (check_counter(r) || barrier(r))
		return -1;
	reader_stop(&r->reader);
	return progress(r) ?: buffers_close(&r->buffers);
}

static int cycle_address(void *context)
{
	struct objects *o = context;

	for (int i = 0; i < CYCLES; i++)
		if (objects_insert(o, o->rank) || objects_remove(o, o->rank))
			return -1;
	return 0;
}

static int cycle_region(void *context)
{
	for (int i = 0; i < CYCLES; i++)
		if (buffers_try_region(context))
			return -1;
	return 0;
}

static int readdress(struct objects *o, const struct step *step)
{
	if (o->rank != step->from)
		return 0;
	return objects_remove(o, step->to) ?: objects_insert(o, step->to);
}

/* No rank reads its queues here, since another may be closing an endpoint. */
static int act_in_quiet(struct runner *r, const struct step *step)
{
	const int64_t least = (int64_t)CYCLES * LEAST_LEAK_OF_A_CYCLE;
	struct objects *o = &r->objects;

	runner_enter(r, "opening or closing objects");
	if (control_barrier(o->control, NULL))
		return -1;
	switch (step->kind) {
	case STEP_READDRESS:
		return readdress(o, step);
	case STEP_REOPEN:
		return objects_reopen(o, step);
	case STEP_ADDRESS_CYCLES:
		return footprint_check(o->control, cycle_address, o,
				       "by fi_av_remove", least);
	case STEP_REGION_CYCLES:
		return footprint_check(o->control, cycle_region, o,
				       "by closing regions", least);
	default:
		return 0;
	}
}

int runner_run_phase(struct runner *r, const struct step *first,
		     const struct step *end)
{
	runner_enter(r, "registering buffers");
	r->transmits.first = r->transmits.end = 0;
	r->receives.first = r->receives.end = 0;
	r->first_op = r->model.op_count;
	r->multi = NULL;
	if (buffers_open(&r->buffers, first, end) || reader_start(&r->reader))
		return -1;
	for (const struct step *step = first; step < end; step++)
		if (take_step(r, step))
			return -1;
	if (receive_late(r, first, end) || settle(r))
		return -1;
	return act_in_quiet(r, end - 1);
}
