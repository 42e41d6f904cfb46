/*
 * The witness is preloaded into every process of a user's program. It records
 * which libfabric the process used, and what it asked of it.
 *
 * FABDIFF_WITNESS names a directory, in which each such process keeps a file
 * of "name value" lines. With FABDIFF_COUNTING set, every call is counted.
 * Otherwise the hooks take themselves out after the first few messages.
 */
#ifndef WITNESS_RECORD_H
#define WITNESS_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#define EXPORTED __attribute__((visibility("default")))
#define PER_THREAD __thread __attribute__((tls_model("initial-exec")))
#define COUNT(name) __atomic_add_fetch(&seen.counts.name, 1, __ATOMIC_RELAXED)
#define COPY(field, text) snprintf(field, sizeof(field), "%s", text)
#define SIZE_CLASSES 48

/*
 * A reply is a message posted after a receive was, since the last message. An
 * unarmed sleep is one on a CQ's descriptor with no fi_trywait() before it.
 */
/* clang-format off */
#define WITNESS_COUNTS(X) \
	X(messages) X(bytes) X(replies) X(injects) \
	X(send) X(tagged) X(read) X(write) X(atomic) \
	X(cq_reads) X(cq_empty_reads) X(sreads) \
	X(epoll_sleeps) X(poll_sleeps) X(unarmed_sleeps) X(trywait_refusals) \
	X(wakeups) X(empty_wakeups) X(lost_hooks)
/* clang-format on */

#define WITNESS_FIELD(name) uint64_t name;

struct seen {
	char library[4096], provider[128], caps[1024], mode[512];
	const char *endpoint, *threading;
	uint64_t inject_size, tx_size, rx_size, iov_limit;
	uint32_t api, refused_api;
	struct {
		WITNESS_COUNTS(WITNESS_FIELD)
		uint64_t first_ns, last_ns, longest_stall_ns;
		/* By the bit length of a size: its messages, and the last. */
		uint64_t of_class[SIZE_CLASSES], size_of_class[SIZE_CLASSES];
	} counts;
};

extern struct seen seen;
extern bool is_counting;

/* From the first call on, the process has a file, and rewrites it as it ends.
 */
void record_save(void);
/* From now on, a crash or a hang leaves its stacks in a file of their own. */
void record_stacks(void);
/* Notes the plug-ins and the libibverbs that libfabric has loaded by now. */
void record_providers(void);
/* Syscalls and verbs work are counted from the first message or completion. */
void record_traffic(void);
/* Tells the harness that a server can now be reached. */
void record_readiness(void);

#endif
