#include <stdarg.h>

#include "core/protocol.h"
#include "support/util.h"
#include "workloads/scenario/listing.h"
#include "workloads/scenario/post.h"

struct line {
	char text[512];
};

static PRINTF_LIKE(3, 4) void add(struct line *line, bool is_wanted,
				  const char *format, ...)
{
	const size_t used = strlen(line->text);
	va_list arguments;

	if (!is_wanted)
		return;
	va_start(arguments, format);
	/* NOLINTNEXTLINE(clang-analyzer-valist.Uninitialized) */
	vsnprintf(line->text + used, sizeof(line->text) - used, format,
		  arguments);
	va_end(arguments);
}

static void write_setup(const struct program *p, struct json *j)
{
	static const char *const words[TRAITS] = {
		[TRAIT_TAGGED] = "FI_TAGGED",
		[TRAIT_RMA] = "FI_RMA",
		[TRAIT_ATOMIC] = "FI_ATOMIC",
		[TRAIT_ORDER] = "FI_ORDER_SAS",
		[TRAIT_CQ_DATA] = "4 bytes of CQ data",
		[TRAIT_DIRECTED] = "FI_DIRECTED_RECV",
		[TRAIT_SOURCE] = "FI_SOURCE",
		[TRAIT_MULTI_RECV] = ("FI_MULTI_RECV, with fi_setopt of "
				      "FI_OPT_MIN_MULTI_RECV before fi_enable"),
		[TRAIT_EARLY_GETOPT] = "fi_getopt of that before fi_enable",
		[TRAIT_LARGE_SLICES] = "that option above 1 MiB",
		[TRAIT_HURRIES] = "late receives posted as their messages land",
		[TRAIT_DEEP_QUEUES] = "queues of 1024",
		[TRAIT_SLEEPER] = "a second thread that sleeps on the CQ",
		[TRAIT_COUNTER] = "a counter of what is transmitted",
		[TRAIT_SELECTIVE] = "FI_SELECTIVE_COMPLETION",
		[TRAIT_SPLIT_CQS] = "a CQ for each direction",
		[TRAIT_LATE_ADDRESSES] = "fi_av_insert at a peer's first use",
		[TRAIT_REGISTERS] = "every buffer registered",
		[TRAIT_REMAPS] = "buffers mapped anew for each phase",
	};
	struct line line = {""};

	add(&line, true, "%u ranks", p->ranks);
	add(&line, !program_has(p, TRAIT_USUAL_PROGRESS), ", manual progress");
	add(&line, !program_has(p, TRAIT_ONLY_TAGGED), ", FI_MSG");
	for (unsigned i = 0; i < TRAITS; i++)
		if (words[i])
			add(&line, p->parts.has[i], ", %s", words[i]);
	json_string(j, "setup", line.text);
}

static void write_transmit(const struct step *step, struct json *j)
{
	const struct sending *s = &step->sending;
	struct line line = {""};

	add(&line, true, "rank %u: %s of %zu ", step->from,
	    post_transmit_name(step), step->size);
	if (step->kind == STEP_ATOMIC) {
		add(&line, true, "%s",
		    fi_tostr(&step->datatype, FI_TYPE_ATOMIC_TYPE));
		add(&line, true, " with %s",
		    fi_tostr(&step->op, FI_TYPE_ATOMIC_OP));
	}
	add(&line, step->kind != STEP_ATOMIC, "B");
	add(&line, s->iovs > 1, " in %u iovs", s->iovs);
	add(&line, true, " %s rank %u", step->kind == STEP_READ ? "from" : "to",
	    step->to);
	add(&line, s->form == FORM_MSG && s->has_data, ", FI_REMOTE_CQ_DATA");
	add(&line, s->awaits_delivery, ", FI_DELIVERY_COMPLETE");
	add(&line, s->is_silent, ", no FI_COMPLETION");
	add(&line, step->count > 1, ", %u times", step->count);
	json_string(j, NULL, line.text);
}

static void write_receive(const struct step *step, struct json *j)
{
	const struct receiving *r = &step->receiving;
	struct line line = {""};

	add(&line, true, "rank %u: %s", step->to, post_receive_name(step));
	add(&line, r->is_multi, " with FI_MULTI_RECV, if none is posted");
	if (!r->is_multi) {
		add(&line, true, " of %zu B", step->room);
		add(&line, r->iovs > 1, " in %u iovs", r->iovs);
		add(&line, r->is_directed, " from rank %u", step->from);
		add(&line, step->count > 1, ", %u times", step->count);
	}
	add(&line, r->tagging == TAGS_IGNORED, ", ignoring bits of the tag");
	add(&line, r->tagging == TAGS_REVERSED && step->count > 1,
	    ", the last tag first");
	add(&line, r->peeking, ", after FI_PEEK%s",
	    r->peeking == PEEK_AND_CLAIM ? " and FI_CLAIM" : "");
	add(&line, step->is_late, ", late");
	json_string(j, NULL, line.text);
}

static void write_action(const struct step *step, bool is_rdm, struct json *j)
{
	static const char *const words[STEP_KINDS] = {
		[STEP_CANCEL] = "fi_trecv of a tag that is not sent, fi_cancel",
		[STEP_OWN_ADDRESS] = ("fi_av_insert of its own address, or "
				      "fi_av_remove if it is in"),
		[STEP_REGION] = "fi_mr_reg, fi_close of the region",
		[STEP_OPTION] = "fi_getopt, fi_setopt of FI_OPT_MIN_MULTI_RECV",
		[STEP_SPARE_ENDPOINT] =
			"opens and closes another endpoint on the same CQ",
		[STEP_REOPEN] = ("closes its endpoint and opens another; the "
				 "others replace its address"),
		[STEP_ADDRESS_CYCLES] =
			"fi_av_insert, fi_av_remove of its own address, often",
		[STEP_REGION_CYCLES] =
			"fi_mr_reg, fi_close of the region, often",
	};
	struct line line = {""};

	if (step->kind == STEP_READDRESS)
		add(&line, true,
		    "rank %u: fi_av_remove, fi_av_insert of rank %u",
		    step->from, step->to);
	else if (step->kind == STEP_REOPEN && !is_rdm)
		add(&line, true,
		    "rank %u: disconnects from rank %u, fi_connect", step->from,
		    step->to);
	else if (step->kind >= STEP_ADDRESS_CYCLES)
		add(&line, true, "every rank: %s", words[step->kind]);
	else
		add(&line, true, "rank %u: %s", step->to, words[step->kind]);
	json_string(j, NULL, line.text);
}

static void write_phase(const struct step *first, const struct step *end,
			bool is_rdm, struct json *j)
{
	for (const struct step *step = first; step < end; step++) {
		if (step->kind == STEP_MESSAGE && !step->is_late)
			write_receive(step, j);
		if (step_moves_data(step))
			write_transmit(step, j);
		else if (step->kind < STEP_SETTLE)
			write_action(step, is_rdm, j);
	}
	for (const struct step *step = first; step < end; step++)
		if (step->is_late)
			write_receive(step, j);
	if (end[-1].ends_phase && first->kind < STEP_SETTLE)
		json_string(j, NULL, "every rank: waits until all is complete");
	if (end[-1].kind > STEP_SETTLE)
		write_action(end - 1, is_rdm, j);
}

void listing_say(const struct program *p, bool is_fitted, bool is_rdm)
{
	const struct step *last = p->steps + (is_fitted ? p->step_count : 0);
	struct json j = protocol_begin(stdout, "scenario");

	json_open_array(&j, "parts");
	for (unsigned i = 0; i < (is_fitted ? MOST_PARTS : TRAITS); i++)
		if (p->parts.has[i])
			json_u64(&j, NULL, i);
	json_close_array(&j);
	write_setup(p, &j);
	json_open_array(&j, "calls");
	for (const struct step *first = p->steps; first < last;
	     first = phase_end(p, first))
		write_phase(first, phase_end(p, first), is_rdm, &j);
	json_close_array(&j);
	protocol_end(&j);
}
