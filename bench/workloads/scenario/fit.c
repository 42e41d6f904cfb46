#include "workloads/scenario/fit.h"
#include "support/util.h"
#include "workloads/scenario/atomics.h"

/* A phase has at most so many transfers, unless the queues are deep. */
#define USUAL_DEPTH 200
#define MOST_BYTES_OF_A_STEP (2 << 20)
#define MOST_BYTES_OF_A_POOL (4 << 20)
/* A message of this size can be told from every other by its bytes. */
#define UNIQUE_SIZE 8

bool steps_share_receives(const struct step *one, const struct step *other,
			  bool is_rdm)
{
	return one == other ||
	       (other->kind == STEP_MESSAGE && !one->is_tagged &&
		!other->is_tagged && one->to == other->to &&
		(is_rdm || one->from == other->from));
}

const struct step *phase_end(const struct program *p, const struct step *first)
{
	while (!first->ends_phase && first + 1 < p->steps + p->step_count)
		first++;
	return first + 1;
}

static bool is_offered(const struct program *p, const struct step *step,
		       const struct limits *limits)
{
	switch (step->kind) {
	case STEP_WRITE:
	case STEP_READ:
		return program_has(p, TRAIT_RMA);
	case STEP_ATOMIC:
		return program_has(p, TRAIT_ATOMIC) &&
		       limits->elements[step->number];
	case STEP_CANCEL:
		return program_has(p, TRAIT_TAGGED);
	case STEP_OPTION:
		return program_has(p, TRAIT_MULTI_RECV);
	case STEP_OWN_ADDRESS:
	case STEP_SPARE_ENDPOINT:
	case STEP_READDRESS:
	case STEP_ADDRESS_CYCLES:
		return limits->is_rdm;
	default:
		return true;
	}
}

static void fit_sending(const struct program *p, struct step *step,
			const struct limits *limits)
{
	const size_t unit =
		step->kind == STEP_ATOMIC ? atomic_size_of(step->datatype) : 1;
	struct sending *s = &step->sending;

	if (s->form == FORM_VECTOR && step->kind == STEP_ATOMIC)
		s->form = FORM_MSG;
	if (s->form == FORM_INJECT &&
	    (step_fetches(step) || limits->inject_size < unit))
		s->form = FORM_PLAIN;
	if (s->form == FORM_INJECT)
		step->size = min_u64(step->size, limits->inject_size / unit);
	s->iovs = step->kind == STEP_ATOMIC
			  ? 1
			  : (unsigned)min_u64(s->iovs, limits->send_iovs);
	s->has_data &= program_has(p, TRAIT_CQ_DATA) &&
		       (step->kind == STEP_MESSAGE ||
			(step->kind == STEP_WRITE && limits->has_rma_data));
	/* Only the counter tells when a silent operation's buffer is free. */
	s->is_silent &= program_has(p, TRAIT_SELECTIVE) &&
			program_has(p, TRAIT_COUNTER) && !step_fetches(step);
	s->awaits_delivery &= !step_fetches(step);
}

static void fit_receiving(const struct program *p, struct step *step,
			  const struct limits *limits)
{
	struct receiving *r = &step->receiving;

	step->is_tagged = program_has(p, TRAIT_ONLY_TAGGED) ||
			  (step->is_tagged && program_has(p, TRAIT_TAGGED));
	step->room =
		min_u64(step->size + r->spare_room,
			min_u64(LARGEST_TRANSFER, limits->largest_message));
	r->iovs = (unsigned)min_u64(r->iovs, limits->receive_iovs);
	r->is_directed &= program_has(p, TRAIT_DIRECTED);
	r->is_multi &= program_has(p, TRAIT_MULTI_RECV) && !step->is_tagged;
	if (!step->is_tagged)
		r->tagging = TAGS_ALIKE;
	if (!step->is_tagged || !step->is_late || step->count > 1)
		r->peeking = PEEK_NOT;
}

static void fit_transfer(const struct program *p, struct step *step,
			 const struct limits *limits, unsigned most)
{
	step->size = min_u64(step->size, limits->largest_message);
	if (step->kind == STEP_ATOMIC) {
		step->size =
			min_u64(step->size, limits->elements[step->number]);
		step->count = (unsigned)min_u64(step->count, USUAL_DEPTH);
	}
	if (step->kind != STEP_MESSAGE)
		step->size = max_u64(step->size, 1);
	fit_sending(p, step, limits);
	if (step->kind == STEP_MESSAGE)
		fit_receiving(p, step, limits);
	step->count = (unsigned)min_u64(
		min_u64(step->count, most),
		1 + MOST_BYTES_OF_A_STEP /
				(1 + max_u64(step->size, step->room)));
}

static void drop(struct program *p, const struct step *step)
{
	for (unsigned part = 0; part < PARTS_OF_A_STEP; part++)
		p->parts.has[part_number(step->number, part)] = false;
}

/*
 * All of a phase fits in the queues at once. So no rank waits for room that
 * only a late receive would make, and a correct provider cannot deadlock.
 */
static void fit_steps(struct program *p, const struct limits *limits)
{
	const unsigned depth = (unsigned)min_u64(
		limits->depth - 1,
		program_has(p, TRAIT_DEEP_QUEUES) ? DEEP_QUEUES : USUAL_DEPTH);
	const struct step *end = p->steps + p->step_count;
	unsigned in_phase = 0, left = MOST_TRANSFERS - MOST_STEPS;
	struct step *next = p->steps;

	for (struct step *step = p->steps; step < end; step++) {
		if (!is_offered(p, step, limits)) {
			drop(p, step);
			continue;
		}
		step->is_tagged |= step->kind == STEP_CANCEL;
		if (step_moves_data(step))
			fit_transfer(
				p, step, limits,
				(unsigned)min_u64(depth, max_u64(left, 1)));
		left = (unsigned)excess(left, step->count);
		if (in_phase && in_phase + step->count > depth) {
			next[-1].ends_phase = true;
			in_phase = 0;
		}
		step->ends_phase = step->kind >= STEP_SETTLE;
		in_phase = step->ends_phase ? 0 : in_phase + step->count;
		*next++ = *step;
	}
	p->step_count = (unsigned)(next - p->steps);
}

/* Untagged messages to one rank all draw on one pool of receives. */
struct pool {
	struct step *steps[MOST_STEPS];
	unsigned step_count, messages;
	bool has_many_senders;
};

/* Where messages share receives, each must fit and be told apart. */
static void loosen(const struct program *p, struct pool *pool,
		   const struct limits *limits)
{
	const bool is_multi = pool->steps[0]->receiving.is_multi;
	const size_t most = min_u64(MOST_BYTES_OF_A_POOL / pool->messages,
				    is_multi ? program_min_multi_recv(p)
					     : LARGEST_TRANSFER);
	size_t room = 0;

	for (unsigned i = 0; i < pool->step_count; i++) {
		struct step *step = pool->steps[i];

		step->size = max_u64(UNIQUE_SIZE, min_u64(step->size, most));
		if (step->sending.form == FORM_INJECT &&
		    step->size > limits->inject_size)
			step->sending.form = FORM_PLAIN;
		room = max_u64(room,
			       max_u64(step->size, min_u64(step->room, most)));
	}
	for (unsigned i = 0; i < pool->step_count; i++) {
		pool->steps[i]->room = room;
		pool->steps[i]->receiving.is_directed = false;
	}
}

static void fit_pool(const struct program *p, struct step *first,
		     const struct step *end, const struct limits *limits,
		     bool *is_fitted)
{
	struct pool pool = {0};
	bool is_late = false;

	for (struct step *step = first; step < end; step++) {
		if (!steps_share_receives(first, step, limits->is_rdm))
			continue;
		pool.steps[pool.step_count++] = step;
		pool.messages += step->count;
		pool.has_many_senders |= step->from != first->from;
		is_fitted[step->number] = true;
		step->receiving.is_multi = first->receiving.is_multi;
		/* The receives must be posted in the order of the messages. */
		step->is_late = is_late |= step->is_late;
	}
	if (pool.messages &&
	    (pool.has_many_senders || first->receiving.is_multi ||
	     !program_has(p, TRAIT_ORDER)))
		loosen(p, &pool, limits);
}

void program_fit(struct program *p, const struct limits *limits)
{
	bool is_fitted[MOST_STEPS] = {false};

	fit_steps(p, limits);
	for (unsigned i = 0; i < p->step_count; i++) {
		struct step *step = &p->steps[i];

		if (step->kind == STEP_MESSAGE && !step->is_tagged &&
		    !is_fitted[step->number])
			fit_pool(p, step, phase_end(p, step), limits,
				 is_fitted);
	}
}
