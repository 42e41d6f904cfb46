#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "witness/hooks.h"

#define HOOKS 128

PER_THREAD unsigned depth_in_libfabric;

/*
 * Each pair of a call and a provider's function has an entry point of its own,
 * so a hook needs no look-up, and works in any copy of a table.
 */
static struct hook hooks[HOOKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* clang-format off */
#define PARAMETERS \
	long a, long b, long c, long d, long e, long f, long g, \
	long h, long i, long j, long k, long l, long m, long n
#define ENTRY(number) \
	static long entry_##number(PARAMETERS) \
	{ \
		const union word arguments[MOST_ARGUMENTS] = { \
			{a}, {b}, {c}, {d}, {e}, {f}, {g}, \
			{h}, {i}, {j}, {k}, {l}, {m}, {n}}; \
		return hooks[number].call->run(&hooks[number], arguments); \
	}
#define LIST(number) (void *)entry_##number,
/* The numbers are octal. */
#define EIGHT(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7)
#define SIXTY_FOUR(X, p) \
	EIGHT(X, p##0) EIGHT(X, p##1) EIGHT(X, p##2) EIGHT(X, p##3) \
	EIGHT(X, p##4) EIGHT(X, p##5) EIGHT(X, p##6) EIGHT(X, p##7)
#define ALL(X) SIXTY_FOUR(X, 00) SIXTY_FOUR(X, 01)

ALL(ENTRY)

static void *const entries[HOOKS] = {ALL(LIST)};
/* clang-format on */

long hook_call_real(const struct hook *hook, const union word *a)
{
	long (*real)(PARAMETERS) = hook->real;
	long ret;

	depth_in_libfabric++;
	ret = real(a[0].number, a[1].number, a[2].number, a[3].number,
		   a[4].number, a[5].number, a[6].number, a[7].number,
		   a[8].number, a[9].number, a[10].number, a[11].number,
		   a[12].number, a[13].number);
	depth_in_libfabric--;
	return ret;
}

/* A table begins with its own size, and an older one lacks the later calls. */
static void **slot_of(void *object, const struct call *call)
{
	char *table = *(char **)((char *)object + call->table);

	if (!table || *(size_t *)table <= call->slot)
		return NULL;
	return (void **)(table + call->slot);
}

static bool make_writable(void **slot)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);

	return !mprotect((char *)slot - (uintptr_t)slot % page, page,
			 PROT_READ | PROT_WRITE);
}

static void install(void **slot, const struct call *call)
{
	int i = 0;

	for (; i < HOOKS && hooks[i].call; i++) {
		if (*slot == entries[i])
			return;
		if (hooks[i].call == call && hooks[i].real == *slot)
			break;
	}
	if (i == HOOKS || !make_writable(slot)) {
		COUNT(lost_hooks);
		return;
	}
	hooks[i].call = call;
	hooks[i].real = *slot;
	__atomic_store_n(slot, entries[i], __ATOMIC_RELEASE);
}

void hooks_install(void *object, const struct call *calls, size_t count)
{
	pthread_mutex_lock(&lock);
	for (const struct call *call = calls; call < calls + count; call++) {
		void **slot = slot_of(object, call);

		if (slot && *slot)
			install(slot, call);
	}
	pthread_mutex_unlock(&lock);
}

void hook_remove(const struct hook *hook, void *object)
{
	void **slot = slot_of(object, hook->call);

	if (slot && *slot == entries[hook - hooks])
		__atomic_store_n(slot, hook->real, __ATOMIC_RELAXED);
}
