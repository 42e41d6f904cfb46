/*
 * libfabric's calls are inline functions that go through tables of pointers.
 * Providers free, replace and edit those tables, so each is patched where it
 * stands. Every argument is an integer or a pointer, so one signature serves.
 */
#ifndef WITNESS_HOOKS_H
#define WITNESS_HOOKS_H

#include <stddef.h>

#include "witness/record.h"

/* fi_compare_atomic() has the most. */
#define MOST_ARGUMENTS 14

union word {
	long number;
	void *pointer;
};

struct hook;

/* A kind of call: where its pointer is, and what runs in its place. */
struct call {
	size_t table; /* the offset of the table's pointer in the object */
	size_t slot;  /* the offset of the function's pointer in the table */
	long (*run)(struct hook *hook, const union word *arguments);
	const void *detail; /* for run() */
};

#define CALL(object, table, function, ...)                                     \
	{                                                                      \
		offsetof(struct object, table),                                \
			offsetof(__typeof__(*((struct object *)0)->table),     \
				 function),                                    \
			__VA_ARGS__                                            \
	}

struct hook {
	const struct call *call;
	void *real;
	unsigned uses;
};

/* This is above zero while libfabric itself is the caller. */
extern PER_THREAD unsigned depth_in_libfabric;

void hooks_install(void *object, const struct call *calls, size_t count);
#define HOOKS_INSTALL(object, calls)                                           \
	hooks_install(object, calls, sizeof(calls) / sizeof(*(calls)))

void hook_remove(const struct hook *hook, void *object);
long hook_call_real(const struct hook *hook, const union word *arguments);

#endif
