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
	ptrdiff_t parent; /* offset of its struct's pointer in fi_info, or -1 */
	size_t offset, size;
	enum hint_kind kind;
	int names; /* an enum fi_type, or one of hints.c's own */
};

/*
 * The table ends with a NULL name. The fields that a user would least like to
 * change come first.
 */
extern const struct hint_field hint_fields[];

const struct hint_field *hint_find(const char *name);
uint64_t hint_get(const struct fi_info *info, const struct hint_field *field);
void hint_set(struct fi_info *info, const struct hint_field *field,
	      uint64_t value);
char **hint_text(const struct fi_info *info, const struct hint_field *field);
/* Names one flag or choice, or gives "". Valid until the next call. */
const char *hint_name(const struct hint_field *field, uint64_t value);
/* Parses a number, a name, or flags with commas between. */
int hint_parse(struct fi_info *info, const struct hint_field *field,
	       const char *text);
/* Parses FIELD=VALUE. */
int hint_assign(struct fi_info *info, const char *assignment);

#endif
