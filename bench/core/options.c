#include <getopt.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>

#include "core/options.h"
#include "core/outcome.h"
#include "support/quantity.h"
#include "wait/wait.h"
#include "workloads/workload.h"

#define MAX_BYTES (UINT64_C(1) << 30)
#define MAX_DEPTH 65536
#define MAX_NS (3600 * NS_PER_S)
#define FIRST_OPTION_CODE 256

enum kind {
	FLAG,
	TEXT,
	LIST,
	CHOICE, /* stores the index of the word in the metavar "a|b|c" */
	NUMBER,
};

struct option_spec {
	const char *name;
	size_t offset;
	const char *metavar;
	const char *fallback;
	const char *help;
	enum kind kind;
	enum quantity quantity;
	uint64_t min, max;
};

#define FIELD(name) offsetof(struct options, name)
#define COUNT(low, high) .kind = NUMBER, QUANTITY_COUNT, low, high
#define TIME(low) .kind = NUMBER, QUANTITY_NS, low, MAX_NS

/* clang-format off */
static const struct option_spec specs[] = {
	{"workload", FIELD(workload), "NAME", "stream",
	 "traffic pattern; see below", .kind = TEXT},
	{"provider", FIELD(provider), "NAME", "tcp",
	 "such as verbs or 'tcp;ofi_rxm'", .kind = TEXT},
	{"wait", FIELD(wait), "NAME", "epoll",
	 "how to wait on the CQ; see below", .kind = TEXT},
	{"endpoint", FIELD(endpoint), "msg|rdm", "msg",
	 "endpoint type", .kind = CHOICE},
	{"eq", FIELD(eq), "off|epoll|spin", "off",
	 "how to watch the EQ once connected", .kind = CHOICE},
	{"size", FIELD(size), "BYTES", "64",
	 "payload size", .kind = NUMBER, QUANTITY_BYTES, 1, MAX_BYTES},
	{"window", FIELD(window), "N", "32",
	 "messages in flight", COUNT(1, MAX_DEPTH)},
	{"rate", FIELD(rate), "N", "10000",
	 "paced: messages a second", COUNT(1, 100000000)},
	{"spin", FIELD(spin_ns), "TIME", "50us",
	 "hybrid: spin this long, then sleep", TIME(0)},
	{"inject", FIELD(inject), "off|on", "off",
	 "send with fi_inject", .kind = CHOICE},
	{"completion", FIELD(selective), "all|selective", "all",
	 "selective: one send in 16 completes", .kind = CHOICE},
	{"batch", FIELD(batch), "N", "16",
	 "entries per fi_cq_read", COUNT(1, MAX_DEPTH)},
	{"cq", FIELD(cq), "shared|split|own", "shared",
	 "or by direction; fanin: own for each", .kind = CHOICE},
	{"cq-data", FIELD(cq_data), "off|on", "off",
	 "write: carry remote CQ data", .kind = CHOICE},
	{"receives", FIELD(receives), "N", "8",
	 "overrun: receives posted", COUNT(1, MAX_DEPTH)},
	{"pause", FIELD(pause_ns), "TIME", "5ms",
	 "overrun: the receiver's pause", TIME(0)},
	{"pause-every", FIELD(pause_every), "N", "32",
	 "overrun: messages between pauses", COUNT(1, 1000000000)},
	{"threads", FIELD(threads), "N", "4",
	 "contend: the server's threads", COUNT(1, 256)},
	{"threading", FIELD(domain_lock), "safe|domain", "safe",
	 "contend: domain adds our own lock", .kind = CHOICE},
	{"policy", FIELD(policy), "all|trylock|one|own", "all",
	 "contend: who polls", .kind = CHOICE},
	{"suspend", FIELD(suspend_ns), "TIME", "0",
	 "contend: stop a thread in fi_cq_read", TIME(0)},
	{"compute", FIELD(compute_ns), "TIME", "50us",
	 "overlap: work for each transfer", TIME(0)},
	{"connections", FIELD(connections), "N", "16",
	 "fanin: how many", COUNT(1, 1000)},
	{"active", FIELD(active), "N", "1000",
	 "fanin: the most that carry traffic", COUNT(1, 1000)},
	{"idle-fds", FIELD(idle_fds), "N", "0",
	 "fanin: unrelated descriptors to hold", COUNT(0, 100000)},
	{"traffic", FIELD(traffic), "off|on", "off",
	 "connect: ping-pong meanwhile", .kind = CHOICE},
	{"fault", FIELD(fault), "kill|close|freeze", "kill",
	 "failover: the peer's fate", .kind = CHOICE},
	{"raw", FIELD(raw), NULL, NULL,
	 "plain TCP or verbs, with no libfabric", .kind = FLAG},
	{"duration", FIELD(duration_ns), "TIME", "1s",
	 "length of the timed window", TIME(NS_PER_MS)},
	{"warmup", FIELD(warmup_ns), "TIME", "20ms",
	 "traffic before the window", TIME(0)},

	{"listen", FIELD(listen), "HOST:PORT", NULL,
	 "be the server; port 0 takes any free one", .kind = TEXT},
	{"connect", FIELD(connect), "HOST:PORT", NULL,
	 "be the client; - reads it from stdin", .kind = TEXT},
	{"address", FIELD(address), "IP|IFACE", NULL,
	 "fabric address, if not the control one", .kind = TEXT},
	{"api", FIELD(api), "1.4", NULL,
	 "API to ask for, if not the newest", .kind = TEXT},
	{"cpus", FIELD(cpus), "LIST", NULL,
	 "pin to these CPUs, such as 2,4-5", .kind = TEXT},
	{"counting", FIELD(counting), NULL, NULL,
	 "add meters that cost time per message", .kind = FLAG},
	{"no-meters", FIELD(no_meters), NULL, NULL,
	 "count nothing but messages", .kind = FLAG},
	{"syscalls", FIELD(syscalls), "perf|libc", NULL,
	 "count syscalls only this way", .kind = TEXT},
	{"perf-control", FIELD(perf_control), "CTL,ACK", NULL,
	 "FIFOs that tie perf to the window", .kind = TEXT},
	{"event", FIELD(events), "SPEC", NULL,
	 "count 'LABEL;CPU;PAPI NAME;TYPE;CONFIG'", .kind = LIST},
	{"counter", FIELD(counters), "LABEL=PATH", NULL,
	 "read a counter in sysfs", .kind = LIST},
	{"mixed", FIELD(mixed), NULL, NULL,
	 "accept a peer on another libfabric", .kind = FLAG},
	{"held", FIELD(held), NULL, NULL,
	 "once loaded, wait for a token on stdin", .kind = FLAG},
	{"timeout", FIELD(timeout_ns), "TIME", "30s",
	 "give up this long after the due end", TIME(1)},
	{"describe", FIELD(describe), NULL, NULL,
	 "print the library and its variables", .kind = FLAG},
	{"getinfo", FIELD(getinfo), NULL, NULL,
	 "say what fi_getinfo makes of the hints", .kind = FLAG},
	{"check-papi", FIELD(check_papi), NULL, NULL,
	 "say whether PAPI can count here", .kind = FLAG},
	{"hint", FIELD(hints), "FIELD=VALUE", NULL,
	 "such as caps=FI_MSG,FI_RMA", .kind = LIST},
	{"victim", FIELD(victim), NULL, NULL,
	 "what failover starts itself as", .kind = FLAG},
	{"help", FIELD(help), NULL, NULL,
	 "print this", .kind = FLAG},
};
/* clang-format on */

static bool is_shared(const struct option_spec *spec)
{
	return spec->offset < FIELD(listen);
}

static bool parse_choice(const char *choices, const char *word, uint64_t *index)
{
	for (*index = 0; *choices; ++*index) {
		size_t length = strcspn(choices, "|");

		if (strlen(word) == length &&
		    !strncasecmp(choices, word, length))
			return true;
		choices += length + (choices[length] == '|');
	}
	return false;
}

static int store_number(const struct option_spec *spec, const char *text,
			uint64_t *number)
{
	if (!quantity_parse(spec->quantity, text, number))
		return bad_usage(
			"--%s \"%s\" is not understood; write it like %s",
			spec->name, text, spec->fallback);
	if (*number < spec->min || *number > spec->max)
		return bad_usage("--%s must be from %" PRIu64 " to %" PRIu64
				 "%s",
				 spec->name, spec->min, spec->max,
				 spec->quantity == QUANTITY_NS ? " ns" : "");
	return 0;
}

static int append(const struct option_spec *spec, const char *text,
		  struct text_list *list)
{
	if (list->count == TEXT_LIST_MAX)
		return bad_usage("--%s can be given at most %d times",
				 spec->name, TEXT_LIST_MAX);
	list->items[list->count++] = text;
	return 0;
}

static int store(struct options *o, const struct option_spec *spec,
		 const char *text)
{
	void *field = (char *)o + spec->offset;

	switch (spec->kind) {
	case FLAG:
		*(uint64_t *)field = 1;
		return 0;
	case TEXT:
		*(const char **)field = text;
		return 0;
	case LIST:
		return append(spec, text, field);
	case CHOICE:
		if (parse_choice(spec->metavar, text, field))
			return 0;
		return bad_usage("--%s \"%s\" is unknown; use one of %s",
				 spec->name, text, spec->metavar);
	default:
		return store_number(spec, text, field);
	}
}

static int check(const struct options *o)
{
	if (o->help || o->describe || o->getinfo || o->check_papi)
		return 0;
	if (!o->listen == !o->connect)
		return bad_usage("give either --listen or --connect");
	if (!workload_find(o->workload))
		return bad_usage("--workload \"%s\" is unknown", o->workload);
	if (!wait_find(o->wait))
		return bad_usage("--wait \"%s\" is unknown", o->wait);
	if (o->syscalls && strcmp(o->syscalls, "perf") != 0 &&
	    strcmp(o->syscalls, "libc") != 0)
		return bad_usage("--syscalls must be perf or libc");
	return 0;
}

int options_parse(struct options *o, int argc, char **argv)
{
	struct option table[ARRAY_SIZE(specs) + 1] = {{0}};
	int code;

	*o = (struct options){.argv = argv};
	for (size_t i = 0; i < ARRAY_SIZE(specs); i++) {
		table[i] = (struct option){specs[i].name, specs[i].kind != FLAG,
					   NULL, FIRST_OPTION_CODE + (int)i};
		if (specs[i].fallback && store(o, &specs[i], specs[i].fallback))
			return -1;
	}
	optind = 0;
	while ((code = getopt_long(argc, argv, ":", table, NULL)) != -1) {
		if (code < FIRST_OPTION_CODE)
			return bad_usage("%s %s", argv[optind - 1],
					 code == ':' ? "needs a value"
						     : "is not an option");
		if (store(o, &specs[code - FIRST_OPTION_CODE], optarg))
			return -1;
	}
	if (optind < argc)
		return bad_usage("\"%s\" is not an option", argv[optind]);
	return check(o);
}

void options_format_shared(const struct options *o, char *text, size_t size)
{
	size_t used = 0;

	for (const struct option_spec *s = specs; is_shared(s) && used < size;
	     s++) {
		const void *field = (const char *)o + s->offset;

		if (s->kind == TEXT)
			snprintf(text + used, size - used, "%s=%s ", s->name,
				 *(const char *const *)field);
		else
			snprintf(text + used, size - used, "%s=%" PRIu64 " ",
				 s->name, *(const uint64_t *)field);
		used += strlen(text + used);
	}
}

static void print_options(FILE *out, bool shared)
{
	for (const struct option_spec *s = specs; s < specs + ARRAY_SIZE(specs);
	     s++) {
		char usage[64];

		if (is_shared(s) != shared)
			continue;
		snprintf(usage, sizeof(usage), "--%s %s", s->name,
			 s->metavar ? s->metavar : "");
		fprintf(out, "  %-29s %s", usage, s->help);
		if (s->fallback)
			fprintf(out, " [%s]", s->fallback);
		fputc('\n', out);
	}
}

void options_print_help(FILE *out)
{
	fputs("Usage: fabdiff-bench --listen HOST:PORT [OPTION]...\n"
	      "       fabdiff-bench --connect HOST:PORT [OPTION]...\n\n"
	      "Runs one trial against libfabric and prints this peer's record "
	      "as JSON.\n"
	      "The server admits only a client with the same FABDIFF_TOKEN "
	      "variable.\n\n"
	      "What to measure (give both peers the same):\n",
	      out);
	print_options(out, true);
	fputs("\nThis peer:\n", out);
	print_options(out, false);
	fputs("\nWorkloads:\n", out);
	for (const struct workload_ops *const *w = workloads; *w; w++)
		fprintf(out, "  %-12s %s\n", (*w)->name, (*w)->summary);
	fputs("\nWaits:\n", out);
	for (const struct wait_ops *const *w = waits; *w; w++)
		fprintf(out, "  %-12s %s\n", (*w)->name, (*w)->summary);
	fputs("\nExit codes: 0 measured, 2 bad usage, 3 failed, 4 "
	      "unsupported.\n",
	      out);
}
