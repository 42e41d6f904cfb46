/*
 * A scenario's program: what a seed says that the ranks do. It is the same on
 * every version of libfabric, less what that version does not offer.
 *
 * A program consists of numbered parts: its traits, its steps, and the details
 * of each step. Any subset of them is a correct program too, which is what lets
 * the harness shrink one.
 */
#ifndef BENCH_SCENARIO_PROGRAM_H
#define BENCH_SCENARIO_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SCENARIO_RANKS 4
#define MOST_STEPS 24
#define LARGEST_TRANSFER ((1 << 20) + 64)
#define MOST_IOVS 4
#define DEEP_QUEUES 1024

/* A trait is a choice that holds for the whole program. */
enum trait {
	/* These go into the hints, and so fi_getinfo() may refuse them. */
	TRAIT_TAGGED,
	TRAIT_RMA,
	TRAIT_ATOMIC,
	TRAIT_ORDER,
	TRAIT_CQ_DATA,
	TRAIT_DIRECTED,
	TRAIT_SOURCE,
	TRAIT_MULTI_RECV,
	TRAIT_ONLY_TAGGED,
	TRAIT_DEEP_QUEUES,
	TRAIT_USUAL_PROGRESS,
	TRAIT_SLEEPER,
	TRAITS_IN_HINTS,

	TRAIT_THIRD_RANK = TRAITS_IN_HINTS,
	TRAIT_FOURTH_RANK,
	TRAIT_EARLY_GETOPT,
	TRAIT_COUNTER,
	TRAIT_SELECTIVE,
	TRAIT_SPLIT_CQS,
	TRAIT_LATE_ADDRESSES,
	TRAIT_REGISTERS,
	TRAIT_REMAPS,
	TRAIT_LARGE_SLICES,
	TRAIT_HURRIES,
	TRAITS,
};

enum step_kind {
	/* These move data from one rank to another. */
	STEP_MESSAGE,
	STEP_WRITE,
	STEP_READ,
	STEP_ATOMIC,
	/* These happen amid that traffic. */
	STEP_CANCEL,
	STEP_OWN_ADDRESS,
	STEP_REGION,
	STEP_OPTION,
	STEP_SPARE_ENDPOINT,
	/* These end a phase: they wait until all traffic is done. */
	STEP_SETTLE,
	STEP_READDRESS,
	STEP_REOPEN,
	STEP_ADDRESS_CYCLES,
	STEP_REGION_CYCLES,
	STEP_KINDS,
};

/* A step without its details moves 64 bytes once, by the plainest calls. */
enum step_part {
	PART_STEP,
	PART_SIZE,
	PART_BURST,
	PART_SENDING,
	PART_RECEIVING,
	PART_LATENESS,
	PARTS_OF_A_STEP,
};

#define MOST_PARTS (TRAITS + MOST_STEPS * PARTS_OF_A_STEP)

struct parts {
	bool has[MOST_PARTS];
};

/* These stand for fi_send(), fi_sendv(), fi_sendmsg() and fi_inject(). */
enum form {
	FORM_PLAIN,
	FORM_VECTOR,
	FORM_MSG,
	FORM_INJECT,
};

enum tagging {
	TAGS_ALIKE,
	TAGS_IGNORED,  /* each differs in bits that the receives ignore */
	TAGS_REVERSED, /* each differs, and the last is received first */
};

enum peeking {
	PEEK_NOT,
	PEEK_ONLY,
	PEEK_AND_CLAIM,
};

struct sending {
	enum form form;
	unsigned iovs;
	bool has_data;
	/* These need FORM_MSG. */
	bool is_silent, awaits_delivery;
};

struct receiving {
	enum form form;
	unsigned iovs;
	size_t spare_room;
	bool is_directed, is_multi;
	enum tagging tagging;
	enum peeking peeking;
};

struct step {
	enum step_kind kind;
	unsigned number;
	unsigned from, to; /* an RMA operation's initiator, and its target */
	size_t size;	   /* of an atomic, in elements */
	unsigned count;
	struct sending sending;
	struct receiving receiving;
	bool is_tagged;
	bool is_late; /* its receives wait until the messages have landed */
	bool fetches;
	int datatype, op;

	/* Fitting the program to a provider sets these. */
	bool ends_phase;
	size_t room; /* of each receive */
};

struct program {
	uint64_t seed;
	struct parts parts;
	unsigned ranks, step_count;
	struct step steps[MOST_STEPS];
};

/* Parses "all", "none", or numbers with dots between, such as "0.20.26". */
bool parts_parse(struct parts *parts, const char *text);
/* Makes the seed's program of these parts, for at most so many ranks. */
void program_draw(struct program *p, uint64_t seed, const struct parts *kept,
		  unsigned most_ranks);
/* Returns the next of a sequence of random numbers. */
uint64_t dice_roll(uint64_t *dice);

static inline bool program_has(const struct program *p, enum trait trait)
{
	return p->parts.has[trait];
}

/* Gives FI_OPT_MIN_MULTI_RECV: the largest message for such buffers. */
static inline size_t program_min_multi_recv(const struct program *p)
{
	return program_has(p, TRAIT_LARGE_SLICES) ? LARGEST_TRANSFER : 20000;
}

static inline unsigned part_number(unsigned step, enum step_part part)
{
	return TRAITS + step * PARTS_OF_A_STEP + part;
}

static inline bool step_moves_data(const struct step *step)
{
	return step->kind <= STEP_ATOMIC;
}

#endif
