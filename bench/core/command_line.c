#include <inttypes.h>
#include <string.h>

#include "core/command_line.h"
#include "core/protocol.h"
#include "support/outcome.h"
#include "wait/all.h"
#include "workloads/all.h"

static int gather_options(struct option_set *set)
{
	if (option_set_add(set, axis_options) ||
	    option_set_add(set, trial_options) ||
	    option_set_add(set, rank_options))
		return -1;
	for (const struct workload_ops *const *w = workloads; *w; w++)
		if (option_set_add(set, (*w)->options))
			return -1;
	for (const struct wait_ops *const *w = waits; *w; w++)
		if (option_set_add(set, (*w)->options))
			return -1;
	return 0;
}

static int check_trial(struct options *o)
{
	const struct workload_ops *workload = workload_find(o->workload);

	if (!o->listen == !o->connect)
		return bad_usage("give either --listen or --connect");
	if (!workload)
		return bad_usage("--workload \"%s\" is unknown", o->workload);
	if (!wait_find(o->wait))
		return bad_usage("--wait \"%s\" is unknown", o->wait);
	if (o->syscalls && strcmp(o->syscalls, "perf") != 0 &&
	    strcmp(o->syscalls, "libc") != 0)
		return bad_usage("--syscalls must be perf or libc");
	if (!(workload->uses & USES_RANKS))
		o->ranks = 2;
	if (o->listen)
		o->rank = SERVER_RANK;
	if (o->rank >= o->ranks)
		return bad_usage("--rank must be below %" PRIu64
				 ", the ranks that this trial has",
				 o->ranks);
	return 0;
}

int command_line_parse(struct options *o, int argc, char **argv)
{
	struct option_set set = {0};
	int ret = gather_options(&set) || option_set_parse(&set, argc, argv);

	o->argv = argv;
	/* Even a usage error uses the protocol, if it was asked for. */
	if ((o->protocol && protocol_enable(o->protocol)) || ret)
		return -1;
	if (o->help || o->describe || o->getinfo || o->check_papi || o->watch ||
	    o->offers.count || o->sweeps)
		return 0;
	return check_trial(o);
}

void command_line_format_shared(const struct options *o, char *text,
				size_t size)
{
	text[0] = '\0';
	option_format(axis_options, text, size);
	option_format(trial_options, text, size);
	option_format(workload_find(o->workload)->options, text, size);
	option_format(wait_find(o->wait)->options, text, size);
}

static void print_own_options(FILE *out, const char *owner,
			      const struct option_spec *table)
{
	if (!table)
		return;
	fprintf(out, "\nFor %s:\n", owner);
	option_print_help(table, out);
}

void command_line_print_help(FILE *out)
{
	fputs("Usage: fabdiff-bench --listen HOST:PORT [OPTION]...\n"
	      "       fabdiff-bench --connect HOST:PORT [OPTION]...\n\n"
	      "Runs one rank of a trial against libfabric, and prints its "
	      "record as JSON.\n"
	      "The server admits only clients with the same FABDIFF_TOKEN "
	      "variable.\n\n"
	      "What to measure (give all ranks the same):\n",
	      out);
	option_print_help(axis_options, out);
	option_print_help(trial_options, out);
	for (const struct workload_ops *const *w = workloads; *w; w++)
		print_own_options(out, (*w)->name, (*w)->options);
	for (const struct wait_ops *const *w = waits; *w; w++)
		print_own_options(out, (*w)->name, (*w)->options);
	fputs("\nThis rank:\n", out);
	option_print_help(rank_options, out);
	fputs("\nWorkloads:\n", out);
	for (const struct workload_ops *const *w = workloads; *w; w++)
		fprintf(out, "  %-16s %s\n", (*w)->name, (*w)->summary);
	fputs("\nWaits:\n", out);
	for (const struct wait_ops *const *w = waits; *w; w++)
		fprintf(out, "  %-16s %s\n", (*w)->name, (*w)->summary);
	fputs("\nExit codes: 0 measured, 2 bad usage, 3 failed, 4 "
	      "unsupported.\n",
	      out);
}
