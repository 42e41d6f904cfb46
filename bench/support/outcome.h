/* How this process's one trial ended. The first cause given is kept. */
#ifndef BENCH_OUTCOME_H
#define BENCH_OUTCOME_H

#include "support/json.h"
#include "support/util.h"

/* The values are the exit codes. */
enum outcome {
	OUTCOME_OK = 0,
	OUTCOME_USAGE = 2,
	OUTCOME_FAILED = 3,
	OUTCOME_UNSUPPORTED = 4,
};

/* The kind of a failure. The harness decides blame and retries by this. */
enum failure {
	FAILURE_ERROR,	   /* a call or an operation returned an error */
	FAILURE_HANG,	   /* the watchdog expired */
	FAILURE_PEER_LEFT, /* another rank ended first */
	FAILURE_CONNECTION,
	FAILURE_LOST_PAYLOAD,
	FAILURE_DUPLICATE_PAYLOAD,
	FAILURE_TRUNCATED_PAYLOAD,
	FAILURE_CORRUPT_PAYLOAD,
	FAILURE_WRONG_COMPLETION, /* its length, tag, flags, context or order */
	FAILURE_LEAK, /* what was closed or removed was not given back */
	FAILURE_UNKNOWN_NAME, /* this libfabric lacks a name that a hint has */
};

/* err is a negative errno or libfabric error to name, or 0 for none. */
void outcome_set(enum outcome outcome, enum failure failure, int err,
		 const char *fmt, ...) PRINTF_LIKE(4, 5);
enum outcome outcome_get(void);
const char *outcome_reason(void);
/* Writes a record's status, failure and reason. */
void outcome_write(struct json *j);

/* Each records the cause and yields -1, for the caller to return. */
#define fail_as(failure, err, ...)                                             \
	(outcome_set(OUTCOME_FAILED, failure, (int)(err), __VA_ARGS__), -1)
#define fail(err, ...) fail_as(FAILURE_ERROR, err, __VA_ARGS__)
#define unsupported(err, ...)                                                  \
	(outcome_set(OUTCOME_UNSUPPORTED, FAILURE_ERROR, (int)(err),           \
		     __VA_ARGS__),                                             \
	 -1)
#define bad_usage(...)                                                         \
	(outcome_set(OUTCOME_USAGE, FAILURE_ERROR, 0, __VA_ARGS__), -1)

#endif
