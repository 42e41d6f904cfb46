#include <getopt.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "support/option.h"
#include "support/outcome.h"
#include "support/quantity.h"

#define MAX_NS (3600 * NS_PER_S)
#define FIRST_OPTION_CODE 256

const char *const option_off_on[] = {"off", "on", NULL};

static const struct {
	enum quantity quantity;
	const char *metavar;
} numbers[] = {
	[OPTION_COUNT] = {QUANTITY_COUNT, "N"},
	[OPTION_BYTES] = {QUANTITY_BYTES, "BYTES"},
	[OPTION_TIME] = {QUANTITY_NS, "TIME"},
};

static void format_metavar(const struct option_spec *spec, char *text,
			   size_t size)
{
	const char *plain = spec->kind <= OPTION_TIME
				    ? numbers[spec->kind].metavar
				    : spec->metavar;

	snprintf(text, size, "%s", plain ? plain : "");
	for (const char *const *word = spec->choices; word && *word; word++) {
		size_t used = strlen(text);

		snprintf(text + used, size - used, "%s%s", used ? "|" : "",
			 *word);
	}
}

static int store_choice(const struct option_spec *spec, const char *text)
{
	uint64_t *index = spec->value;
	char choices[128];

	for (uint64_t i = 0; spec->choices[i]; i++)
		if (!strcasecmp(spec->choices[i], text)) {
			*index = i;
			return 0;
		}
	format_metavar(spec, choices, sizeof(choices));
	return bad_usage("--%s \"%s\" is unknown; use one of %s", spec->name,
			 text, choices);
}

static int store_number(const struct option_spec *spec, const char *text)
{
	bool is_time = spec->kind == OPTION_TIME;
	uint64_t max = is_time && !spec->max ? MAX_NS : spec->max;
	uint64_t *number = spec->value;

	if (!quantity_parse(numbers[spec->kind].quantity, text, number))
		return bad_usage(
			"--%s \"%s\" is not understood; write it like %s",
			spec->name, text,
			spec->fallback ? spec->fallback : "1");
	if (*number < spec->min || *number > max)
		return bad_usage(
			"--%s must be from %" PRIu64 " to %" PRIu64 "%s",
			spec->name, spec->min, max, is_time ? " ns" : "");
	return 0;
}

static int append(const struct option_spec *spec, const char *text)
{
	struct text_list *list = spec->value;

	if (list->count == TEXT_LIST_MAX)
		return bad_usage("--%s can be given at most %d times",
				 spec->name, TEXT_LIST_MAX);
	list->items[list->count++] = text;
	return 0;
}

static int store(const struct option_spec *spec, const char *text)
{
	switch (spec->kind) {
	case OPTION_FLAG:
		*(uint64_t *)spec->value = 1;
		return 0;
	case OPTION_TEXT:
		*(const char **)spec->value = text;
		return 0;
	case OPTION_LIST:
		return append(spec, text);
	case OPTION_CHOICE:
		return store_choice(spec, text);
	default:
		return store_number(spec, text);
	}
}

static bool has_option(const struct option_set *set, const char *name)
{
	for (unsigned i = 0; i < set->count; i++)
		if (!strcmp(set->specs[i]->name, name))
			return true;
	return false;
}

int option_set_add(struct option_set *set, const struct option_spec *table)
{
	for (const struct option_spec *s = table; s && s->name; s++) {
		if (has_option(set, s->name))
			return fail(0, "two files declare --%s; rename one",
				    s->name);
		if (set->count == MAX_OPTIONS)
			return fail(0, "no room for --%s; raise MAX_OPTIONS",
				    s->name);
		set->specs[set->count++] = s;
		if (s->fallback && store(s, s->fallback))
			return -1;
	}
	return 0;
}

int option_set_parse(const struct option_set *set, int argc, char **argv)
{
	struct option table[MAX_OPTIONS + 1] = {{0}};
	int code;

	for (unsigned i = 0; i < set->count; i++)
		table[i] = (struct option){set->specs[i]->name,
					   set->specs[i]->kind != OPTION_FLAG,
					   NULL, FIRST_OPTION_CODE + (int)i};
	optind = 0;
	while ((code = getopt_long(argc, argv, ":", table, NULL)) != -1) {
		if (code < FIRST_OPTION_CODE)
			return bad_usage("%s %s", argv[optind - 1],
					 code == ':' ? "needs a value"
						     : "is not an option");
		if (store(set->specs[code - FIRST_OPTION_CODE], optarg))
			return -1;
	}
	if (optind < argc)
		return bad_usage("\"%s\" is not an option", argv[optind]);
	return 0;
}

void option_format(const struct option_spec *table, char *text, size_t size)
{
	for (const struct option_spec *s = table; s && s->name; s++) {
		size_t used = strlen(text);

		if (s->kind == OPTION_TEXT)
			snprintf(text + used, size - used, "%s=%s ", s->name,
				 *(const char **)s->value);
		else
			snprintf(text + used, size - used, "%s=%" PRIu64 " ",
				 s->name, *(uint64_t *)s->value);
	}
}

void option_print_help(const struct option_spec *table, FILE *out)
{
	for (const struct option_spec *s = table; s && s->name; s++) {
		char metavar[128], usage[192];

		format_metavar(s, metavar, sizeof(metavar));
		snprintf(usage, sizeof(usage), "--%s %s", s->name, metavar);
		fprintf(out, "  %-29s %s", usage, s->help);
		if (s->fallback)
			fprintf(out, " [%s]", s->fallback);
		fputc('\n', out);
	}
}
