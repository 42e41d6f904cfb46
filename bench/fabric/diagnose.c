#include <stdio.h>
#include <stdlib.h>

#include "fabric/diagnose.h"

#define RMA_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define RARE_MODES (FI_MSG_PREFIX | FI_ASYNC_IOV)

/* FI_RMA or FI_ATOMIC with no direction named asks for every direction. */
static uint64_t implied_caps(uint64_t caps)
{
	if ((caps & (FI_RMA | FI_ATOMIC)) && !(caps & RMA_DIRECTIONS))
		return caps | RMA_DIRECTIONS;
	return caps;
}

static void apply(const struct edit *edit, struct query *query,
		  struct fi_info *hints)
{
	if (!edit->field) {
		query->node = query->service = NULL;
		query->flags = 0;
	} else if (edit->field->kind == HINT_TEXT) {
		free(*hint_text(hints, edit->field));
		*hint_text(hints, edit->field) = NULL;
	} else {
		hint_set(hints, edit->field,
			 edit->flag ? hint_get(hints, edit->field) ^ edit->flag
				    : 0);
	}
}

/*
 * Calls fi_getinfo() with all of the edits but one. Returns its error, and sets
 * *lost to the caps that even the best answer lacks.
 */
static int ask(struct query query, const struct diagnosis *d, unsigned except,
	       uint64_t *lost)
{
	struct fi_info *hints = fi_dupinfo(query.hints), *answers;
	int ret;

	*lost = 0;
	if (!hints)
		return -FI_ENOMEM;
	for (unsigned i = 0; i < d->count; i++)
		if (i != except)
			apply(&d->edits[i], &query, hints);
	ret = fi_getinfo(query.api, query.node, query.service, query.flags,
			 hints, &answers);
	if (!ret) {
		*lost = implied_caps(hints->caps);
		for (const struct fi_info *answer = answers; answer;
		     answer = answer->next)
			*lost &= ~answer->caps;
		fi_freeinfo(answers);
	}
	fi_freeinfo(hints);
	return ret;
}

static bool succeeds_without(const struct query *query,
			     const struct diagnosis *d, unsigned except)
{
	uint64_t lost;

	return !ask(*query, d, except, &lost) && !lost;
}

static void add_edit(struct diagnosis *d, const struct hint_field *field,
		     uint64_t flag)
{
	if (d->count < MAX_EDITS)
		d->edits[d->count++] = (struct edit){field, flag};
}

/* Returns the flags that ask less of a provider when they are flipped. */
static uint64_t loosening_flags(const struct query *query,
				const struct hint_field *field)
{
	uint64_t value = hint_get(query->hints, field);

	if (field->kind == HINT_DEMANDS)
		return value;
	if (field == hint_find("mode"))
		return (compat_usual_modes(query->api) | RARE_MODES) & ~value;
	if (!compat_has_mr_bits(query->api))
		return value & COMPAT_OLD_MR_MODES;
	/* The two old modes exclude every other bit, so clear them. */
	return (COMPAT_ALL_MR_BITS & ~value) | (value & COMPAT_OLD_MR_MODES);
}

static void list_edits(const struct query *query, struct diagnosis *d)
{
	for (const struct hint_field *field = hint_fields; field->name;
	     field++) {
		if (field->kind == HINT_DEMANDS || field->kind == HINT_OFFERS)
			for (uint64_t flags = loosening_flags(query, field);
			     flags; flags &= flags - 1)
				add_edit(d, field, flags & -flags);
		else if (hint_get(query->hints, field))
			add_edit(d, field, 0);
		/*
		 * Edits are listed from the least welcome. Dropping the address
		 * comes second, after the provider.
		 */
		if (field == hint_fields &&
		    (query->node || query->service || query->flags))
			add_edit(d, NULL, 0);
	}
}

static void remove_edit(struct diagnosis *d, unsigned i)
{
	d->count--;
	memmove(&d->edits[i], &d->edits[i + 1],
		(d->count - i) * sizeof(*d->edits));
}

/* Takes back each edit that is not needed, the least welcome first. */
static void minimise(const struct query *query, struct diagnosis *d)
{
	for (unsigned i = 0; i < d->count;) {
		if (d->has_cure && !succeeds_without(query, d, i))
			i++;
		else
			remove_edit(d, i);
	}
}

/*
 * Asking for less can fail where asking for something works: given no caps,
 * shm 1.11 picks FI_HMEM and then refuses it. So before the provider is
 * blamed, it is asked with all other hints loosened but one.
 */
static void try_keeping_provider(const struct query *query, struct diagnosis *d)
{
	struct diagnosis kept = *d;

	kept.count = 0;
	list_edits(query, &kept);
	remove_edit(&kept, 0);
	for (unsigned i = 0; i < kept.count; i++) {
		if (!succeeds_without(query, &kept, i))
			continue;
		remove_edit(&kept, i);
		minimise(query, &kept);
		*d = kept;
		return;
	}
}

void diagnose(const struct query *query, struct diagnosis *d)
{
	*d = (struct diagnosis){0};
	d->error = ask(*query, d, 0, &d->lost_caps);
	if (!d->error && !d->lost_caps)
		return;
	list_edits(query, d);
	d->has_cure = succeeds_without(query, d, d->count);
	minimise(query, d);
	if (diagnosis_blames_provider(d))
		try_keeping_provider(query, d);
}

bool diagnosis_blames_provider(const struct diagnosis *d)
{
	return d->count && d->edits[0].field == hint_fields;
}

static bool adds(const struct edit *edit)
{
	return edit->field && edit->field->kind == HINT_OFFERS &&
	       !(edit->flag & COMPAT_OLD_MR_MODES);
}

static bool share_a_phrase(const struct edit *a, const struct edit *b)
{
	return a->field == b->field && adds(a) == adds(b);
}

static void print_flag(FILE *out, const struct diagnosis *d, unsigned i)
{
	const struct edit *edit = &d->edits[i];

	if (i && share_a_phrase(edit - 1, edit))
		fputs(", ", out);
	else
		fputs(adds(edit) ? "add " : "drop ", out);
	fputs(hint_name(edit->field, edit->flag), out);
	if (i + 1 == d->count || !share_a_phrase(edit, edit + 1))
		fprintf(out, " %s %s", adds(edit) ? "to" : "from",
			edit->field->name);
}

void diagnosis_format_cure(const struct diagnosis *d, char *text, size_t size)
{
	FILE *out = fmemopen(text, size, "w");

	text[0] = '\0';
	if (!out)
		return;
	for (unsigned i = 0; i < d->count; i++) {
		const struct edit *edit = &d->edits[i];

		if (i && !share_a_phrase(edit - 1, edit))
			fputs(", and ", out);
		if (!edit->field)
			fputs("use another address, or none", out);
		else if (edit->flag)
			print_flag(out, d, i);
		else
			fprintf(out, "leave %s unset", edit->field->name);
	}
	fclose(out);
}
