/* Setting a link up and taking it down; traffic is in transfer.c. */
#include <stdlib.h>
#include <string.h>

#include "core/outcome.h"
#include "fabric/endpoint.h"

/* Injected and unsignalled sends take CQ entries too, on verbs. */
#define CQ_HEADROOM 1024

uint64_t link_caps(enum transfer transfer)
{
	if (transfer == TRANSFER_SEND)
		return FI_MSG;
	return transfer == TRANSFER_TAGGED ? FI_TAGGED : FI_MSG | FI_RMA;
}

static struct operation *chain(struct operation *first, struct operation *end)
{
	for (struct operation *op = first; op < end; op++)
		op->next = op + 1 < end ? op + 1 : NULL;
	return first < end ? first : NULL;
}

static struct span span_of(const struct operation *first, size_t count)
{
	return (struct span){-(uintptr_t)first, count * sizeof(*first)};
}

static int allocate(struct link *l, const struct link_plan *plan)
{
	struct operation *receives, *end;

	l->entries = calloc(l->batch, sizeof(*l->entries));
	l->sends = calloc(2 * plan->depth + 1, sizeof(*l->sends));
	if (!l->entries || !l->sends)
		return fail(-FI_ENOMEM, "operation contexts");
	l->unsignalled = l->sends + plan->depth;
	receives = l->unsignalled + 1;
	end = receives + plan->depth;
	l->send_span = span_of(l->sends, plan->depth);
	l->receive_span = span_of(receives, plan->depth);
	for (struct operation *op = l->sends; op < end; op++)
		op->owner = l;
	l->free_sends = chain(l->sends, l->unsignalled);
	l->spent_receives = chain(receives, receives + plan->receives);
	l->reserve_receives = chain(receives + plan->receives, end);
	return 0;
}

static int open_cqs(struct link *l, struct fabric *f, const struct options *o,
		    const struct link_plan *plan)
{
	struct fi_cq_attr attr = {
		.size = 2 * plan->depth + plan->children_entries +
			(plan->parent ? 0 : CQ_HEADROOM),
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = plan->wait_obj,
	};
	unsigned count = o->cq == CQ_SPLIT && !plan->parent ? 2 : 1;

	l->borrows_cqs = plan->parent && !plan->own_cq;
	if (l->borrows_cqs) {
		l->cq_count = plan->parent->cq_count;
		memcpy(l->cqs, plan->parent->cqs, sizeof(l->cqs));
		return 0;
	}
	for (l->cq_count = 0; l->cq_count < count; l->cq_count++) {
		int ret = fi_cq_open(f->domain, &attr, &l->cqs[l->cq_count],
				     NULL);

		if (ret && plan->wait_obj != FI_WAIT_NONE && ret != -FI_ENOMEM)
			return unsupported(ret,
					   "provider %s has no CQ that the "
					   "wait %s can sleep on",
					   o->provider, o->wait);
		if (ret)
			return fail(ret, "fi_cq_open");
	}
	return 0;
}

static int bind_queues(struct link *l, struct fabric *f)
{
	uint64_t transmit =
		FI_TRANSMIT | (l->selective ? FI_SELECTIVE_COMPLETION : 0);
	int ret = fi_ep_bind(l->ep, f->eq ? &f->eq->fid : &f->av->fid, 0);

	if (!ret)
		ret = fi_ep_bind(l->ep, &l->cqs[0]->fid, FI_RECV);
	if (ret)
		return fail(ret, "fi_ep_bind");
	ret = fi_ep_bind(l->ep, &l->cqs[l->cq_count - 1]->fid, transmit);
	if (ret && l->selective)
		return unsupported(ret,
				   "the provider refuses selective completion");
	return ret ? fail(ret, "fi_ep_bind") : 0;
}

int link_prepare(struct link *l, const struct options *o,
		 const struct link_plan *plan)
{
	l->peer = FI_ADDR_UNSPEC;
	l->size = o->size;
	l->takes_credits = !is_server(o);
	l->checks_payloads = o->counting && (plan->transfer == TRANSFER_SEND ||
					     plan->transfer == TRANSFER_TAGGED);
	/* No length is usual to a link that checks, so none takes the short
	 * cut. */
	l->usual_length = l->checks_payloads ? SIZE_MAX : l->size;
	l->depth = plan->depth;
	l->batch = o->batch;
	l->transfer = plan->transfer;
	l->inject = o->inject;
	l->selective = o->selective;
	l->parent = plan->parent;
	return allocate(l, plan);
}

void link_assign_buffers(struct link *l)
{
	struct operation *receives = l->unsignalled + 1;

	for (size_t i = 0; i < l->depth; i++)
		receives[i].buffer =
			l->parent ? l->memory.rx : memory_slot(&l->memory, i);
}

int link_open(struct link *l, struct fabric *f, struct fi_info *info,
	      const struct options *o, const struct link_plan *plan)
{
	int ret;

	/* An empty end adds nothing to the tap's bytes; a mixed peer may not
	 * take one. */
	if (o->mixed || !compat_takes_empty_messages(f->info))
		l->end_length = o->size == LONGEST_NOTE ? LONGEST_NOTE - 1
							: LONGEST_NOTE;
	if (link_prepare(l, o, plan) || open_cqs(l, f, o, plan))
		return -1;
	if (l->parent) {
		l->memory = l->parent->memory;
		l->parent->has_children = true;
	} else if (memory_open(&l->memory, f, o->size,
			       link_caps(plan->transfer),
			       l->checks_payloads ? plan->depth : 0)) {
		return -1;
	}
	link_assign_buffers(l);
	ret = fi_endpoint(f->domain, info, &l->ep, NULL);
	if (ret)
		return fail(ret, "fi_endpoint");
	if (bind_queues(l, f))
		return -1;
	ret = fi_enable(l->ep);
	return ret ? fail(ret, "fi_enable") : link_refill(l);
}

void link_release_reserve(struct link *l)
{
	while (l->reserve_receives) {
		struct operation *op = l->reserve_receives;

		l->reserve_receives = op->next;
		op->next = l->spent_receives;
		l->spent_receives = op;
	}
}

void link_add_totals(const struct link *l, struct link_totals *totals)
{
	totals->sent += l->earlier.sent + l->counts.sent;
	totals->received += l->earlier.received + l->counts.received;
}

void link_restart_counts(struct link *l)
{
	l->earlier.sent += l->counts.sent;
	l->earlier.received += l->counts.received;
	l->counts = (struct link_counts){0};
}

void link_close(struct link *l)
{
	if (l->parent)
		link_add_totals(l, &l->parent->earlier);
	close_if_open(l->ep);
	for (unsigned i = 0; !l->borrows_cqs && i < ARRAY_SIZE(l->cqs); i++)
		close_if_open(l->cqs[i]);
	if (!l->parent)
		memory_close(&l->memory);
	free(l->sends);
	free(l->entries);
}
