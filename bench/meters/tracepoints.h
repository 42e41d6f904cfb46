/* Counting this process's syscalls with perf tracepoints, on all threads. */
#ifndef BENCH_TRACEPOINTS_H
#define BENCH_TRACEPOINTS_H

#include <stdbool.h>

#include "tap/syscall_list.h"

struct tracepoints {
	/* Indexed by enum named_syscall; SYSCALL_OTHER counts all calls. */
	int fds[SYSCALL_KINDS];
	int leader;
};

extern const char *const syscall_names[SYSCALL_KINDS];

/* Returns NULL, or why tracepoints cannot be used; then nothing is open. */
const char *tracepoints_open(struct tracepoints *t);
void tracepoints_start(struct tracepoints *t);
void tracepoints_stop(struct tracepoints *t, uint64_t counts[SYSCALL_KINDS]);
/* Whether calls outside the named ones are counted, as "other". */
bool tracepoints_see_all(const struct tracepoints *t);
void tracepoints_close(struct tracepoints *t);

#endif
