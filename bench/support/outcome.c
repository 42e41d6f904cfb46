#include <rdma/fi_errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "support/outcome.h"
#include "support/stack_dump.h"

static enum outcome result = OUTCOME_OK;
static enum failure failure_kind;
static char is_claimed;
static char reason[1024];

static bool may_follow_a_hang(enum failure failure)
{
	return failure == FAILURE_ERROR || failure == FAILURE_PEER_LEFT ||
	       failure == FAILURE_CONNECTION;
}

void outcome_set(enum outcome outcome, enum failure failure, int err,
		 const char *fmt, ...)
{
	size_t used;
	va_list args;

	/* Of threads that fail together, only one writes. */
	if (__atomic_test_and_set(&is_claimed, __ATOMIC_RELAXED))
		return;
	result = outcome;
	failure_kind = failure;
	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);
	used = strlen(reason);
	if (err)
		snprintf(reason + used, sizeof(reason) - used, ": %s",
			 fi_strerror(-err));
	/* A rank that a hung one leaves behind shows here where it waited. */
	if (outcome == OUTCOME_FAILED && may_follow_a_hang(failure))
		stack_dump_from(__builtin_return_address(0));
}

enum outcome outcome_get(void)
{
	return result;
}

static const char *outcome_name(void)
{
	if (result == OUTCOME_OK)
		return "ok";
	return result == OUTCOME_UNSUPPORTED ? "unsupported" : "failed";
}

const char *outcome_reason(void)
{
	return result == OUTCOME_OK ? NULL : reason;
}

void outcome_write(struct json *j)
{
	static const char *const failures[] = {
		[FAILURE_ERROR] = "error",
		[FAILURE_HANG] = "hang",
		[FAILURE_PEER_LEFT] = "peer_left",
		[FAILURE_CONNECTION] = "connection",
		[FAILURE_LOST_PAYLOAD] = "lost_payload",
		[FAILURE_DUPLICATE_PAYLOAD] = "duplicate_payload",
		[FAILURE_TRUNCATED_PAYLOAD] = "truncated_payload",
		[FAILURE_CORRUPT_PAYLOAD] = "corrupt_payload",
		[FAILURE_WRONG_COMPLETION] = "wrong_completion",
		[FAILURE_LEAK] = "leak",
		[FAILURE_UNKNOWN_NAME] = "unknown_name",
	};
	bool has_failed = result == OUTCOME_FAILED || result == OUTCOME_USAGE;

	json_string(j, "status", outcome_name());
	json_string(j, "failure", has_failed ? failures[failure_kind] : NULL);
	json_string(j, "reason", outcome_reason());
}
