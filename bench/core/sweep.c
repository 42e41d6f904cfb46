#include "core/sweep.h"
#include "core/command_line.h"
#include "core/protocol.h"
#include "core/trial.h"
#include "support/heap.h"
#include "support/outcome.h"

int sweep_read_order(FILE *in, struct sweep_order *order)
{
	char *word = order->text, *next = word;
	int byte;

	order->argc = 0;
	while ((byte = getc(in)) != EOF) {
		if (next == order->text + sizeof(order->text) ||
		    order->argc == SWEEP_MOST_WORDS)
			return bad_usage("a trial's options may have %d words "
					 "and %d bytes",
					 SWEEP_MOST_WORDS - 1,
					 SWEEP_MOST_BYTES);
		*next++ = (char)byte;
		if (byte)
			continue;
		order->argv[order->argc] = *word ? word : NULL;
		if (!*word)
			return order->argc ? 1 : 0;
		order->argc++;
		word = next;
	}
	if (next != order->text)
		return bad_usage("the input ended within a trial's options");
	return 0;
}

static const struct options *read_options(void)
{
	static struct sweep_order order;
	struct options *o;

	if (sweep_read_order(stdin, &order) <= 0)
		return NULL;
	o = options_reset();
	if (command_line_parse(o, order.argc, order.argv))
		return NULL;
	if (!o->listen == !o->connect || o->sweeps) {
		outcome_set(OUTCOME_USAGE, FAILURE_ERROR, 0,
			    "a sweep runs only trials");
		return NULL;
	}
	o->sweeps = true;
	return o;
}

void sweep_run(void)
{
	const struct options *o;

	protocol_say("idle");
	o = read_options();
	while (o) {
		trial_run(o);
		if (outcome_get() != OUTCOME_OK)
			return;
		/* A failure to close is still that of the trial that ended. */
		o = read_options();
		trial_make_way_for(o);
		if (!o)
			return;
		heap_keep_freed_memory();
		protocol_say("idle");
	}
}
