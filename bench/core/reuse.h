/*
 * Keeping an endpoint from one trial of a sweep to the next. Opening one takes
 * some providers ten times as long as a trial's traffic.
 */
#ifndef BENCH_REUSE_H
#define BENCH_REUSE_H

#include "workloads/workload.h"

/* The objects that a trial left open, and what they were opened for. */
struct kept {
	bool is_open;
	char terms[512];
	size_t cq_entries, addresses;
	struct fabric fabric;
	struct connection connection;
	struct endpoint_objects objects;
};

/* Remembers what the session's endpoint has just been opened for. */
void reuse_note_terms(struct kept *k, const struct session *s);
/* Says whether a trial with this plan would have opened the same objects. */
bool reuse_fits(const struct kept *k, const struct options *o,
		const struct endpoint_plan *plan);
/* Gives the kept objects to the session, with buffers of its own. */
int reuse_take(struct kept *k, struct session *s);
/*
 * Ends a trial that went well. Sets *can_stay if its endpoint can serve
 * another, which then has no receive posted.
 */
int reuse_empty_endpoint(struct session *s, const struct workload_ops *workload,
			 bool *can_stay);
/* Takes the objects from a session whose endpoint can stay. */
void reuse_keep(struct kept *k, struct session *s);
/*
 * Waits for a provider's own threads to fall asleep, since they would tax the
 * next version's trial. Returns false if they do not.
 */
bool reuse_await_quiet(void);
void reuse_close(struct kept *k);

#endif
