#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "support/util.h"
#include "workloads/scenario/atomics.h"
#include "workloads/scenario/program.h"

#define PLAIN_SIZE 64

/* Most programs lack most features, since one can hide another's fault. */
static const unsigned char trait_percent[TRAITS] = {
	[TRAIT_TAGGED] = 65,	     [TRAIT_RMA] = 45,
	[TRAIT_ATOMIC] = 30,	     [TRAIT_ORDER] = 70,
	[TRAIT_CQ_DATA] = 50,	     [TRAIT_DIRECTED] = 35,
	[TRAIT_SOURCE] = 25,	     [TRAIT_MULTI_RECV] = 30,
	[TRAIT_ONLY_TAGGED] = 20,    [TRAIT_DEEP_QUEUES] = 15,
	[TRAIT_USUAL_PROGRESS] = 30, [TRAIT_SLEEPER] = 15,
	[TRAIT_THIRD_RANK] = 25,     [TRAIT_FOURTH_RANK] = 15,
	[TRAIT_EARLY_GETOPT] = 15,   [TRAIT_COUNTER] = 30,
	[TRAIT_SELECTIVE] = 25,	     [TRAIT_SPLIT_CQS] = 30,
	[TRAIT_LATE_ADDRESSES] = 30, [TRAIT_REGISTERS] = 30,
	[TRAIT_REMAPS] = 30,	     [TRAIT_LARGE_SLICES] = 60,
	[TRAIT_HURRIES] = 30,
};

/* A kind occurs in so many programs of a hundred, and there has this weight. */
static const struct {
	unsigned char percent, weight;
} kinds[STEP_KINDS] = {
	[STEP_MESSAGE] = {100, 12},	 [STEP_WRITE] = {80, 4},
	[STEP_READ] = {80, 3},		 [STEP_ATOMIC] = {100, 8},
	[STEP_CANCEL] = {25, 2},	 [STEP_OWN_ADDRESS] = {55, 4},
	[STEP_REGION] = {30, 2},	 [STEP_OPTION] = {30, 1},
	[STEP_SPARE_ENDPOINT] = {10, 1}, [STEP_SETTLE] = {60, 2},
	[STEP_READDRESS] = {15, 1},	 [STEP_REOPEN] = {15, 1},
	[STEP_ADDRESS_CYCLES] = {10, 1}, [STEP_REGION_CYCLES] = {10, 1},
};

/*
 * Some faults need many steps that are alike, which independent draws hardly
 * ever give: a full socket, or large messages that meet at one receiver.
 */
struct bias {
	unsigned weights[STEP_KINDS];
	bool is_bulky, has_one_target;
};

bool parts_parse(struct parts *parts, const char *text)
{
	const bool is_all = !strcmp(text, "all");

	memset(parts->has, is_all, sizeof(parts->has));
	if (is_all || !strcmp(text, "none"))
		return true;
	for (char *end; isdigit((unsigned char)*text); text = end + 1) {
		unsigned long number = strtoul(text, &end, 10);

		if (number >= MOST_PARTS)
			return false;
		parts->has[number] = true;
		if (*end != '.')
			return !*end;
	}
	return false;
}

/* This is SplitMix64. */
uint64_t dice_roll(uint64_t *dice)
{
	uint64_t bits = *dice += UINT64_C(0x9e3779b97f4a7c15);

	bits = (bits ^ (bits >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
	bits = (bits ^ (bits >> 27)) * UINT64_C(0x94d049bb133111eb);
	return bits ^ (bits >> 31);
}

static unsigned below(uint64_t *dice, unsigned end)
{
	return (unsigned)(dice_roll(dice) % end);
}

static bool chance(uint64_t *dice, unsigned percent)
{
	return below(dice, 100) < percent;
}

/* Protocols change at a power of two, or at one less a header. */
static size_t draw_size(uint64_t *dice, bool is_bulky)
{
	const bool may_be_large = chance(dice, is_bulky ? 60 : 30);
	const unsigned least = is_bulky && may_be_large ? 17 : 0;
	const unsigned end = may_be_large ? 21 : 15;
	const size_t limit = (size_t)1 << (least + below(dice, end - least));

	switch (below(dice, 4)) {
	case 0:
		return limit;
	case 1:
		return limit + 1;
	case 2:
		return excess(limit, 1 + (size_t)8 * below(dice, 17));
	default:
		return below(dice, (unsigned)limit);
	}
}

static struct sending draw_sending(uint64_t *dice)
{
	struct sending s = {.form = (enum form)below(dice, 4), .iovs = 1};

	if (s.form == FORM_VECTOR || s.form == FORM_MSG)
		s.iovs += below(dice, MOST_IOVS);
	s.has_data = chance(dice, 35) && s.form != FORM_VECTOR;
	s.is_silent = chance(dice, 60) && s.form == FORM_MSG;
	s.awaits_delivery = chance(dice, 30) && s.form == FORM_MSG;
	return s;
}

static struct receiving draw_receiving(uint64_t *dice)
{
	struct receiving r = {.form = (enum form)below(dice, 3), .iovs = 1};

	if (r.form != FORM_PLAIN)
		r.iovs += below(dice, MOST_IOVS);
	r.spare_room = chance(dice, 50) ? draw_size(dice, false) : 0;
	r.is_directed = chance(dice, 50);
	r.is_multi = chance(dice, 70);
	r.tagging = (enum tagging)below(dice, 3);
	r.peeking = chance(dice, 35) ? PEEK_ONLY + below(dice, 2) : PEEK_NOT;
	return r;
}

static enum step_kind draw_kind(uint64_t *dice, const unsigned *weights)
{
	unsigned total = 0, kind = 0;

	for (unsigned i = 0; i < STEP_KINDS; i++)
		total += weights[i];
	for (unsigned rest = below(dice, total); rest >= weights[kind]; kind++)
		rest -= weights[kind];
	return (enum step_kind)kind;
}

/* Says whether the step has a detail that it was drawn with, and notes that. */
static bool takes(struct program *p, const struct parts *kept,
		  const struct step *step, enum step_part part, bool was_drawn)
{
	const unsigned number = part_number(step->number, part);

	return p->parts.has[number] = was_drawn && kept->has[number];
}

/* Every roll is made whatever is kept, so that the other details stay. */
static void draw_details(struct program *p, const struct parts *kept,
			 struct step *step, const struct bias *bias,
			 uint64_t *dice)
{
	static const unsigned bursts[] = {2, 2, 3, 5, 12, 40, 150, 1000};
	const size_t size = draw_size(dice, bias->is_bulky);
	const unsigned burst = bursts[below(dice, ARRAY_SIZE(bursts))];
	const struct sending sending = draw_sending(dice);
	const struct receiving receiving = draw_receiving(dice);
	const bool is_message = step->kind == STEP_MESSAGE;
	const bool is_atomic = step->kind == STEP_ATOMIC;

	step->is_tagged = chance(dice, 60);
	step->fetches = chance(dice, 40);
	step->datatype = (int)below(dice, ATOMIC_DATATYPES);
	step->op = (int)below(dice, ATOMIC_OPS);
	step->size = is_atomic ? 1 : PLAIN_SIZE;
	if (takes(p, kept, step, PART_SIZE, true))
		step->size = is_atomic ? 1 + size % MOST_ELEMENTS : size;
	if (takes(p, kept, step, PART_BURST, chance(dice, 35)))
		step->count = burst;
	if (takes(p, kept, step, PART_SENDING, chance(dice, 65)))
		step->sending = sending;
	if (takes(p, kept, step, PART_RECEIVING,
		  chance(dice, 70) && is_message))
		step->receiving = receiving;
	step->is_late = takes(p, kept, step, PART_LATENESS,
			      chance(dice, 45) && is_message);
}

static void draw_step(struct program *p, const struct parts *kept,
		      unsigned number, const struct bias *bias, uint64_t dice)
{
	struct step step = {.kind = draw_kind(&dice, bias->weights),
			    .number = number,
			    .count = 1,
			    .sending.iovs = 1,
			    .receiving.iovs = 1};

	step.from = below(&dice, p->ranks);
	step.to = (step.from + 1 + below(&dice, p->ranks - 1)) % p->ranks;
	if (bias->has_one_target && step.to) {
		step.from = step.from ?: step.to;
		step.to = 0;
	}
	if (!takes(p, kept, &step, PART_STEP, true))
		return;
	if (step_moves_data(&step))
		draw_details(p, kept, &step, bias, &dice);
	p->steps[p->step_count++] = step;
}

static struct bias draw_bias(uint64_t *dice, const bool traits[TRAITS])
{
	struct bias bias;

	for (unsigned i = 0; i < STEP_KINDS; i++)
		bias.weights[i] =
			chance(dice, kinds[i].percent) ? kinds[i].weight : 0;
	if (!traits[TRAIT_RMA])
		bias.weights[STEP_WRITE] = bias.weights[STEP_READ] = 0;
	if (!traits[TRAIT_ATOMIC])
		bias.weights[STEP_ATOMIC] = 0;
	bias.is_bulky = chance(dice, 25);
	bias.has_one_target = chance(dice, 30);
	return bias;
}

void program_draw(struct program *p, uint64_t seed, const struct parts *kept,
		  unsigned most_ranks)
{
	bool drawn[TRAITS];
	struct bias bias;
	unsigned steps;

	*p = (struct program){.seed = seed, .ranks = 2};
	for (unsigned i = 0; i < TRAITS; i++) {
		drawn[i] = chance(&seed, trait_percent[i]);
		p->parts.has[i] = drawn[i] && kept->has[i];
	}
	for (unsigned i = TRAIT_THIRD_RANK; i <= TRAIT_FOURTH_RANK; i++) {
		p->parts.has[i] &= p->ranks < most_ranks;
		p->ranks += p->parts.has[i];
	}
	bias = draw_bias(&seed, drawn);
	steps = MOST_STEPS - below(&seed, MOST_STEPS - 5);
	for (unsigned number = 0; number < steps; number++)
		draw_step(p, kept, number, &bias, dice_roll(&seed));
}
