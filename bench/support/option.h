/* Tables of command-line options, which any file can declare for itself. */
#ifndef BENCH_OPTION_H
#define BENCH_OPTION_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define TEXT_LIST_MAX 128
#define MAX_OPTIONS 256
/* The largest count of queue entries that an option may ask for. */
#define MAX_DEPTH 65536

/* A text_list holds the values of an option that may be repeated. */
struct text_list {
	const char *items[TEXT_LIST_MAX];
	unsigned count;
};

/* The first five kinds store a uint64_t. */
enum option_kind {
	OPTION_COUNT,
	OPTION_BYTES,
	OPTION_TIME,   /* in nanoseconds */
	OPTION_CHOICE, /* the index of the word in choices */
	OPTION_FLAG,   /* 1 if it was given */
	OPTION_TEXT,   /* a const char * */
	OPTION_LIST,   /* a struct text_list */
};

/* A table of these ends with an entry that has no name. */
struct option_spec {
	const char *name;
	enum option_kind kind;
	void *value; /* where the parsed value goes */
	const char *fallback;
	const char *help;

	/* Numbers have a range. A time with no max may last an hour. */
	uint64_t min, max;
	const char *const *choices;
	const char *metavar; /* for a text or a list */

	/* The harness offers --NAME, and not only --set NAME=VALUE. */
	bool has_flag;
	/* If not 0, only workloads whose `uses` has this bit take it. */
	unsigned used_by;
};

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

extern const char *const option_off_on[];

/* An option_set gathers the tables that make up one command line. */
struct option_set {
	const struct option_spec *specs[MAX_OPTIONS];
	unsigned count;
};

/* Adds a table, which may be NULL, and stores the fallback of each option. */
int option_set_add(struct option_set *set, const struct option_spec *table);
int option_set_parse(const struct option_set *set, int argc, char **argv);

/* Appends "name=value " to the text for each option of the table. */
void option_format(const struct option_spec *table, char *text, size_t size);
void option_print_help(const struct option_spec *table, FILE *out);

#endif
