/* The fields of fi_info by name, and their values by libfabric's own names. */
#ifndef BENCH_HINTS_H
#define BENCH_HINTS_H

#include "fabric/compat.h"

enum hint_kind {
	HINT_DEMANDS, /* flags; fewer ask less of a provider */
	HINT_OFFERS,  /* flags; more ask less */
	HINT_CHOICE,
	HINT_NUMBER,
	HINT_TEXT,
};

struct hint_field {
	const char *name;
	ptrdiff_t parent; /* the offset in fi_info of the pointer to its struct,
			     or -1 */
	size_t offset, size;
	enum hint_kind kind;
	int names; /* an enum fi_type, or one of hints.c's own */
};

/* Ends with a NULL name. Those that a user would least like to change come
 * first. */
extern const struct hint_field hint_fields[];

const struct hint_field *hint_find(const char *name);
uint64_t hint_get(const struct fi_info *info, const struct hint_field *field);
void hint_set(struct fi_info *info, const struct hint_field *field,
	      uint64_t value);
char **hint_text(const struct fi_info *info, const struct hint_field *field);
/* Of one flag or choice; empty if it has none. Valid until the next call. */
const char *hint_name(const struct hint_field *field, uint64_t value);
/* Takes a number, a name, or flags with commas between. */
int hint_parse(struct fi_info *info, const struct hint_field *field,
	       const char *text);

#endif
