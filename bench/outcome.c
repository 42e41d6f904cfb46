#include <rdma/fi_errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "outcome.h"

static enum outcome result = OUTCOME_OK;
static char is_claimed;
static char reason[1024];

void outcome_set(enum outcome outcome, int err, const char *fmt, ...)
{
	size_t used;
	va_list args;

	/* Of threads that fail together, only one writes. */
	if (__atomic_test_and_set(&is_claimed, __ATOMIC_RELAXED))
		return;
	result = outcome;
	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);
	used = strlen(reason);
	if (err)
		snprintf(reason + used, sizeof(reason) - used, ": %s",
			 fi_strerror(-err));
}

enum outcome outcome_get(void)
{
	return result;
}

const char *outcome_name(void)
{
	if (result == OUTCOME_OK)
		return "ok";
	return result == OUTCOME_UNSUPPORTED ? "unsupported" : "failed";
}

const char *outcome_reason(void)
{
	return result == OUTCOME_OK ? NULL : reason;
}
