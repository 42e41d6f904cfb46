/* How this process's one trial ended. The first cause given is kept. */
#ifndef BENCH_OUTCOME_H
#define BENCH_OUTCOME_H

#include "util.h"

/* The values are the exit codes. */
enum outcome {
	OUTCOME_OK = 0,
	OUTCOME_USAGE = 2,
	OUTCOME_FAILED = 3,
	OUTCOME_UNSUPPORTED = 4,
};

/* err is a negative errno or libfabric error to name, or 0 for none. */
void outcome_set(enum outcome outcome, int err, const char *fmt, ...)
	PRINTF_LIKE(3, 4);
enum outcome outcome_get(void);
const char *outcome_name(void);
const char *outcome_reason(void);

/* Each records the cause and yields -1, for the caller to return. */
#define fail(err, ...)                                                         \
	(outcome_set(OUTCOME_FAILED, (int)(err), __VA_ARGS__), -1)
#define unsupported(err, ...)                                                  \
	(outcome_set(OUTCOME_UNSUPPORTED, (int)(err), __VA_ARGS__), -1)
#define bad_usage(...) (outcome_set(OUTCOME_USAGE, 0, __VA_ARGS__), -1)

#endif
