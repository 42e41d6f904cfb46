/* What fi_atomic(3) says that each operation does to each type. */
#ifndef BENCH_SCENARIO_ATOMICS_H
#define BENCH_SCENARIO_ATOMICS_H

#include "fabric/compat.h"

/* Every release from 1.4 on has these, with the same numbers. */
#define ATOMIC_DATATYPES (FI_LONG_DOUBLE_COMPLEX + 1)
#define ATOMIC_OPS (FI_MSWAP + 1)
#define MOST_ELEMENTS 8
#define MOST_ATOMIC_BYTES (MOST_ELEMENTS * sizeof(long double _Complex))

struct atomic_case {
	int datatype, op;
	size_t elements;
	/* `after` is what the target should then hold. */
	_Alignas(16) unsigned char before[MOST_ATOMIC_BYTES],
		operand[MOST_ATOMIC_BYTES], compare[MOST_ATOMIC_BYTES],
		after[MOST_ATOMIC_BYTES];
};

size_t atomic_size_of(int datatype);
/* Fills in the values, which are the same on every rank for the same number. */
void atomic_work_out(struct atomic_case *c, uint64_t number_of_case);
/* Compares by value, since a long double has padding and zero has two signs. */
bool atomic_equals(const struct atomic_case *c, const void *one,
		   const void *other);
/* Says whether the manual gives this operation a meaning on this type. */
bool atomic_is_defined(int datatype, int op);

static inline bool atomic_compares(int op)
{
	return op >= FI_CSWAP;
}

#endif
