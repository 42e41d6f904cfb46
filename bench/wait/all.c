#include <strings.h>

#include "wait/all.h"

/* clang-format off */
#define WAITS(X) \
	X(spin) \
	X(yield) \
	X(hybrid) \
	X(epoll) \
	X(epoll_naive) \
	X(notify) \
	X(poll) \
	X(sread) \
	/* A new wait gets a line above this one. */
/* clang-format on */

#define DECLARE(name) extern const struct wait_ops wait_##name;
#define LIST(name) &wait_##name,

WAITS(DECLARE)

const struct wait_ops *const waits[] = {WAITS(LIST) NULL};

const struct wait_ops *wait_find(const char *name)
{
	for (const struct wait_ops *const *ops = waits; *ops; ops++)
		if (!strcasecmp((*ops)->name, name))
			return *ops;
	return NULL;
}
