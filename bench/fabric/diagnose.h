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
	const struct hint_field *field; /* NULL: drop the node and service */
	uint64_t flag; /* the flag to flip; 0 clears the whole field */
};

struct diagnosis {
	int error;	    /* what the unedited query returned */
	uint64_t lost_caps; /* asked for or implied, but not granted */
	bool has_cure;
	unsigned count;
	struct edit edits[MAX_EDITS];
};

/*
 * Finds edits that make the query succeed. None of them can be left out, but a
 * shorter cure by other edits may exist.
 */
void diagnose(const struct query *query, struct diagnosis *d);
/* Words the cure, as in "add FI_CONTEXT to mode". */
void diagnosis_format_cure(const struct diagnosis *d, char *text, size_t size);
/* Whether the provider itself is what is missing. */
bool diagnosis_blames_provider(const struct diagnosis *d);

#endif
