/* Why fi_getinfo() refuses some hints: the least change that it accepts. */
#ifndef BENCH_DIAGNOSE_H
#define BENCH_DIAGNOSE_H

#include "fabric/hints.h"

#define MAX_EDITS 256

/* The arguments of one fi_getinfo(). */
struct query {
	uint32_t api;
	const char *node, *service;
	uint64_t flags;
	const struct fi_info *hints;
};

struct edit {
	const struct hint_field
		*field; /* NULL: leave out the node and service */
	uint64_t flag;	/* to turn over; 0 clears the whole field */
};

struct diagnosis {
	int error;	    /* of the query as it is */
	uint64_t lost_caps; /* asked for or implied, yet not in a successful
			       answer */
	bool has_cure;
	unsigned count;
	struct edit edits[MAX_EDITS];
};

/* No edit of the cure can be left out; a shorter cure by other edits may exist.
 */
void diagnose(const struct query *query, struct diagnosis *d);
/* Such as "add FI_CONTEXT to mode, and leave tx_attr.size unset". */
void diagnosis_format_cure(const struct diagnosis *d, char *text, size_t size);
/* Whether the provider itself is what is missing. */
bool diagnosis_blames_provider(const struct diagnosis *d);

#endif
