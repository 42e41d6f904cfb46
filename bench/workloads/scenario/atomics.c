#include <complex.h>

#include "workloads/scenario/atomics.h"

/* Every value that we draw, and every result, fits in this exactly. */
typedef long double _Complex number;

/* clang-format off */
#define DATATYPES(X) \
	X(FI_INT8, int8_t) X(FI_UINT8, uint8_t) \
	X(FI_INT16, int16_t) X(FI_UINT16, uint16_t) \
	X(FI_INT32, int32_t) X(FI_UINT32, uint32_t) \
	X(FI_INT64, int64_t) X(FI_UINT64, uint64_t) \
	X(FI_FLOAT, float) X(FI_DOUBLE, double) X(FI_LONG_DOUBLE, long double) \
	X(FI_FLOAT_COMPLEX, float _Complex) \
	X(FI_DOUBLE_COMPLEX, double _Complex) \
	X(FI_LONG_DOUBLE_COMPLEX, long double _Complex)

#define SIZE(name, type) [name] = sizeof(type),
#define LOAD(name, type) case name: return ((const type *)array)[index];
#define STORE(name, type) case name: ((type *)array)[index] = (type)value; break;

size_t atomic_size_of(int datatype)
{
	static const size_t sizes[] = {DATATYPES(SIZE)};

	return sizes[datatype];
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
static number load(int datatype, const void *array, size_t index)
{
	switch (datatype) {
	DATATYPES(LOAD)
	default: return 0;
	}
}

static void store(int datatype, void *array, size_t index, number value)
{
	switch (datatype) {
	DATATYPES(STORE)
	default: break;
	}
}
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

static bool is_integer(int datatype)
{
	return datatype <= FI_UINT64;
}

static bool is_complex(int datatype)
{
	return datatype == FI_FLOAT_COMPLEX || datatype == FI_DOUBLE_COMPLEX ||
	       datatype == FI_LONG_DOUBLE_COMPLEX;
}

bool atomic_is_defined(int datatype, int op)
{
	if (op == FI_BOR || op == FI_BAND || op == FI_BXOR || op == FI_MSWAP)
		return is_integer(datatype);
	if (op == FI_MIN || op == FI_MAX || op >= FI_CSWAP_LE)
		return !is_complex(datatype);
	return true;
}

/* Values are so small that no sum or product overflows or is rounded. */
static number draw(int datatype, uint64_t *dice)
{
	const bool is_unsigned = is_integer(datatype) && datatype % 2;
	const int span = atomic_size_of(datatype) == 1 ? 11 : 171;
	int value;

	*dice = *dice * UINT64_C(6364136223846793005) + 1;
	value = (int)(*dice >> 40) % span - (is_unsigned ? 0 : span / 2);
	if (!(*dice >> 61))
		return 0;
	return is_complex(datatype) ? value + value % 7 * I : value;
}

static bool holds(int op, number compare, number old)
{
	const long double left = creall(compare), right = creall(old);

	switch (op) {
	case FI_CSWAP:
		return compare == old;
	case FI_CSWAP_NE:
		return compare != old;
	case FI_CSWAP_LE:
		return left <= right;
	case FI_CSWAP_LT:
		return left < right;
	case FI_CSWAP_GE:
		return left >= right;
	default:
		return left > right;
	}
}

static number apply(int op, number old, number operand, number compare)
{
	const int64_t a = (int64_t)creall(old), b = (int64_t)creall(operand);
	const int64_t mask = (int64_t)creall(compare);

	switch (op) {
	case FI_MIN:
		return b < a ? operand : old;
	case FI_MAX:
		return b > a ? operand : old;
	case FI_SUM:
		return old + operand;
	case FI_PROD:
		return old * operand;
	case FI_LOR:
		return old != 0 || operand != 0;
	case FI_LAND:
		return old != 0 && operand != 0;
	case FI_LXOR:
		return (old != 0) != (operand != 0);
	case FI_BOR:
		return a | b;
	case FI_BAND:
		return a & b;
	case FI_BXOR:
		return a ^ b;
	case FI_ATOMIC_READ:
		return old;
	case FI_ATOMIC_WRITE:
		return operand;
	case FI_MSWAP:
		return (b & mask) | (a & ~mask);
	default:
		return holds(op, compare, old) ? operand : old;
	}
}

static void draw_values(struct atomic_case *c, uint64_t *dice)
{
	for (size_t i = 0; i < c->elements; i++) {
		const number old = draw(c->datatype, dice);
		const number operand = draw(c->datatype, dice);
		const number other = draw(c->datatype, dice);
		const number compare = *dice >> 33 & 1 ? old : other;

		store(c->datatype, c->before, i, old);
		store(c->datatype, c->operand, i, operand);
		store(c->datatype, c->compare, i, compare);
		store(c->datatype, c->after, i,
		      apply(c->op, old, operand, compare));
	}
}

/* A target knows that a plain atomic has arrived only if that changes it. */
void atomic_work_out(struct atomic_case *c, uint64_t number_of_case)
{
	const bool must_change =
		c->op != FI_ATOMIC_READ && !atomic_compares(c->op);

	do
		draw_values(c, &number_of_case);
	while (must_change && atomic_equals(c, c->before, c->after));
}

bool atomic_equals(const struct atomic_case *c, const void *one,
		   const void *other)
{
	for (size_t i = 0; i < c->elements; i++)
		if (load(c->datatype, one, i) != load(c->datatype, other, i))
			return false;
	return true;
}
