/*
 * libFuzzer's entry to the parsers of the benchmark. The first byte picks one.
 * It aborts where a parser accepts something that it should not.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/command_line.h"
#include "core/handshake.h"
#include "core/sweep.h"
#include "core/turn_order.h"
#include "fabric/hints.h"
#include "meters/sysfs.h"
#include "support/affinity.h"
#include "support/quantity.h"
#include "support/util.h"
#include "workloads/scenario/program.h"

#define MOST_WORDS 16

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void must(bool holds)
{
	if (!holds)
		abort();
}

static void fuzz_quantities(char *text, size_t size)
{
	uint64_t value;

	(void)size;
	for (int kind = QUANTITY_COUNT; kind <= QUANTITY_NS; kind++)
		if (quantity_parse((enum quantity)kind, text, &value))
			must(value <= UINT64_C(1) << 52);
}

static void fuzz_cpus(char *text, size_t size)
{
	cpu_set_t cpus;

	(void)size;
	must(!affinity_parse(text, &cpus) || CPU_COUNT(&cpus));
}

static void fuzz_counter(char *text, size_t size)
{
	uint64_t value;

	(void)size;
	must(!sysfs_parse_counter(text, &value) || strpbrk(text, "0123456789"));
}

static void fuzz_hint(char *text, size_t size)
{
	struct fi_info *info = fi_allocinfo();
	size_t fields = 0;

	while (hint_fields[fields].name)
		fields++;
	if (info && size && fields)
		hint_parse(info, &hint_fields[(uint8_t)text[0] % fields],
			   text + 1);
	fi_freeinfo(info);
}

static void fuzz_options(char *text, size_t size)
{
	char *argv[MOST_WORDS + 1] = {"bench"}, shared[64];
	struct options *o = options_reset();
	int argc = 1;

	for (char *word = text; word < text + size && argc < MOST_WORDS;
	     word += strlen(word) + 1)
		argv[argc++] = word;
	if (command_line_parse(o, argc, argv))
		return;
	must(o->size && o->in_flight && o->batch && o->rank < MAX_RANKS);
	if (!o->help && !o->describe && !o->getinfo && !o->check_papi)
		command_line_format_shared(o, shared, sizeof(shared));
}

/* The text is what a client sends on its control socket. */
static void fuzz_greeting(char *text, size_t size)
{
	char *argv[] = {"bench", "--listen=-", "--mixed", NULL};
	struct options *o = options_reset();
	struct control control;
	int ends[2];

	must(!command_line_parse(o, 3, argv) &&
	     !socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
	o->mixed = size && text[0] & 1;
	must(send(ends[1], text, size, 0) == (ssize_t)size);
	shutdown(ends[1], SHUT_WR);
	control_init(&control, SERVER_RANK, 2);
	control.fds[FIRST_CLIENT_RANK] = ends[0];
	handshake_compare(&control, o);
	close(ends[0]);
	close(ends[1]);
}

static void fuzz_turn_order(char *text, size_t size)
{
	struct turn_order turns;

	(void)size;
	if (!turn_order_parse(&turns, "a", text))
		must(turns.slot < turns.slots &&
		     turn_order_draw(&turns.token) < turns.slots);
}

static void fuzz_sweep_order(char *text, size_t size)
{
	static struct sweep_order order;
	FILE *in = fmemopen(text, size, "r");

	while (in && sweep_read_order(in, &order) > 0)
		must(order.argc > 0 && *order.argv[order.argc - 1] &&
		     !order.argv[order.argc]);
	if (in)
		fclose(in);
}

static void fuzz_parts(char *text, size_t size)
{
	struct program program;
	struct parts parts;

	if (!parts_parse(&parts, text))
		return;
	program_draw(&program, size, &parts, SCENARIO_RANKS);
	must(program.step_count <= MOST_STEPS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static void (*const parsers[])(char *, size_t) = {
		fuzz_quantities, fuzz_cpus,	   fuzz_counter,
		fuzz_hint,	 fuzz_options,	   fuzz_greeting,
		fuzz_turn_order, fuzz_sweep_order, fuzz_parts,
	};
	char *text = size ? calloc(1, size) : NULL;

	if (!text)
		return 0;
	memcpy(text, data + 1, size - 1);
	parsers[data[0] % ARRAY_SIZE(parsers)](text, size - 1);
	free(text);
	return 0;
}
