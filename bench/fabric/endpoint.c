/* Setting an endpoint up and taking it down. Its traffic is in ops/. */
#include <stdlib.h>
#include <string.h>

#include "fabric/endpoint.h"
#include "support/outcome.h"

struct fabric_request plan_request(const struct endpoint_plan *plan,
				   const struct options *o)
{
	const struct transfer_ops *transfer = plan->transfer;

	return (struct fabric_request){
		.caps = transfer->caps | plan->more_caps |
			(o->directed ? FI_DIRECTED_RECV : 0),
		.queue_depth = plan->depth * max_u64(1, plan->clients) +
			       plan->lanes_depth,
		.early_sends = plan->early_sends,
		.thread_safe = plan->thread_safe,
		.signals_by_default = plan->counts_writes,
		.needs_cq_data = transfer->landing == LANDS_AT_TARGET_WITH_DATA,
	};
}

size_t plan_cq_entries(const struct endpoint_plan *plan)
{
	return 2 * plan->depth * (1 + plan->clients) + plan->children_entries +
	       (plan->parent ? 0 : CQ_HEADROOM);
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

static int allocate(struct endpoint *e, const struct endpoint_plan *plan)
{
	struct operation *receives, *end;

	e->entries = calloc(e->batch, sizeof(*e->entries));
	e->sends = calloc(2 * plan->depth + 1, sizeof(*e->sends));
	if (!e->entries || !e->sends)
		return fail(-FI_ENOMEM, "operation contexts");
	e->unsignalled = e->sends + plan->depth;
	receives = e->unsignalled + 1;
	end = receives + plan->depth;
	e->send_span = span_of(e->sends, plan->depth);
	e->receive_span = span_of(receives, plan->depth);
	for (struct operation *op = e->sends; op < end; op++)
		op->owner = e;
	e->free_sends = chain(e->sends, e->unsignalled);
	e->spent_receives = chain(receives, receives + plan->receives);
	e->reserve_receives = chain(receives + plan->receives, end);
	return 0;
}

static int open_cqs(struct endpoint *e, const struct fabric *f,
		    const struct options *o, const struct endpoint_plan *plan)
{
	struct fi_cq_attr attr = {
		.size = plan_cq_entries(plan),
		.format = FI_CQ_FORMAT_MSG,
		.wait_obj = plan->wait_obj,
	};
	unsigned count = o->cq == CQ_SPLIT && !plan->parent ? 2 : 1;

	e->borrows_cqs = plan->parent && !plan->own_cq;
	if (e->borrows_cqs) {
		e->cq_count = plan->parent->cq_count;
		memcpy(e->cqs, plan->parent->cqs, sizeof(e->cqs));
		return 0;
	}
	if (o->cq_size)
		attr.size = o->cq_size;
	for (e->cq_count = 0; e->cq_count < count; e->cq_count++) {
		int ret = fi_cq_open(f->domain, &attr, &e->cqs[e->cq_count],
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

static int bind_queues(struct endpoint *e, struct fabric *f, bool selective)
{
	uint64_t transmit =
		FI_TRANSMIT | (selective ? FI_SELECTIVE_COMPLETION : 0);
	int ret = fi_ep_bind(e->ep, f->eq ? &f->eq->fid : &f->av->fid, 0);

	if (!ret)
		ret = fi_ep_bind(e->ep, &e->cqs[0]->fid, FI_RECV);
	if (ret)
		return fail(ret, "fi_ep_bind");
	ret = fi_ep_bind(e->ep, &e->cqs[e->cq_count - 1]->fid, transmit);
	if (ret && selective)
		return unsupported(ret,
				   "the provider refuses selective completion");
	return ret ? fail(ret, "fi_ep_bind") : 0;
}

static int bind_counter(struct endpoint *e, const struct fabric *f, bool sleeps)
{
	struct fi_cntr_attr attr = {
		.events = FI_CNTR_EVENTS_COMP,
		.wait_obj = sleeps ? FI_WAIT_UNSPEC : FI_WAIT_NONE,
	};
	int ret = fi_cntr_open(f->domain, &attr, &e->counter, NULL);

	if (!ret)
		ret = fi_ep_bind(e->ep, &e->counter->fid, FI_WRITE);
	return ret ? unsupported(ret, "a counter of writes") : 0;
}

static struct post_ops choose_ops(const struct transfer_ops *transfer,
				  const struct options *o)
{
	struct post_ops ops =
		o->selective ? transfer->selective : transfer->plain;

	if (o->inject)
		ops.payloads = transfer->injected.payloads;
	return ops;
}

void endpoint_check_payloads(struct endpoint *e, bool checks)
{
	e->checks_payloads = checks;
	e->unchecked_length = checks || e->takes_only_ctrl ? SIZE_MAX : e->size;
}

int endpoint_prepare(struct endpoint *e, const struct options *o,
		     const struct endpoint_plan *plan)
{
	e->peer = e->source = FI_ADDR_UNSPEC;
	e->is_directed = o->directed;
	e->tag = plan->tag ?: max_u64(o->rank, FIRST_CLIENT_RANK);
	e->iovs = plan->iovs;
	e->post = choose_ops(plan->transfer, o);
	e->landing = plan->transfer->landing;
	e->fetches = plan->transfer->fetches;
	e->takes_only_ctrl = plan->takes_credits || endpoint_is_one_sided(e);
	e->size = o->size;
	e->ctrl_length = o->size == 1 ? 2 : 1;
	e->receive_length = e->takes_only_ctrl
				    ? e->ctrl_length
				    : max_u64(e->size, e->ctrl_length);
	endpoint_check_payloads(e, o->counting && !e->takes_only_ctrl &&
					   e->landing == LANDS_IN_RECEIVE);
	e->depth = plan->depth;
	e->batch = o->batch;
	e->parent = plan->parent;
	return allocate(e, plan);
}

/* A child gets only credits, so all of its receives can share one slot. */
void endpoint_assign_buffers(struct endpoint *e)
{
	struct operation *receives = e->unsignalled + 1;

	for (size_t i = 0; i < e->depth; i++) {
		if (e->takes_only_ctrl)
			receives[i].buffer =
				memory_ctrl_slot(&e->memory, e->parent ? 0 : i);
		else
			receives[i].buffer =
				e->parent ? e->memory.rx
					  : memory_slot(&e->memory, i);
	}
}

static int open_memory(struct endpoint *e, const struct fabric *f,
		       const struct options *o,
		       const struct endpoint_plan *plan)
{
	const struct memory_request request = {
		.size = o->size,
		.buffers = o->buffers,
		.receives = plan->depth,
		.is_target = plan->transfer->caps & (FI_RMA | FI_ATOMIC),
		.wants_slots = e->checks_payloads && !e->parent,
	};

	e->borrows_memory = e->parent && !plan->own_domain;
	if (e->borrows_memory) {
		e->memory = e->parent->memory;
		return 0;
	}
	if (memory_open(&e->memory, f, &request))
		return -1;
	if (e->parent) {
		memcpy(e->memory.tx, e->parent->memory.spare, e->size);
		memcpy(e->memory.spare, e->parent->memory.spare, e->size);
	}
	return 0;
}

static int open_queues_and_memory(struct endpoint *e, const struct fabric *f,
				  const struct options *o,
				  const struct endpoint_plan *plan)
{
	if (endpoint_prepare(e, o, plan) || open_cqs(e, f, o, plan) ||
	    open_memory(e, f, o, plan))
		return -1;
	if (e->parent)
		e->parent->has_children = true;
	endpoint_assign_buffers(e);
	return 0;
}

/* verbs advertises more entries than mlx5 has room for with inline data. */
static int refuse_endpoint(const struct fabric *f, int error, const char *call)
{
	if (f->deepened_to && (error == -FI_EINVAL || error == -FI_ENOMEM))
		return unsupported(error,
				   "the device refuses the queues of %zu that "
				   "this cell needs, in %s",
				   f->deepened_to, call);
	return fail(error, "%s", call);
}

static int set_min_multi_recv(struct endpoint *e, size_t bytes)
{
	int ret;

	if (!bytes)
		return 0;
	ret = fi_setopt(&e->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			&bytes, sizeof(bytes));
	return ret ? unsupported(ret, "FI_OPT_MIN_MULTI_RECV") : 0;
}

static int enable(struct endpoint *e, const struct fabric *f,
		  const struct endpoint_plan *plan)
{
	const bool is_early = compat_sets_multi_recv_early(f->info);
	int ret;

	if (is_early && set_min_multi_recv(e, plan->min_multi_recv))
		return -1;
	ret = fi_enable(e->ep);
	if (ret)
		return refuse_endpoint(f, ret, "fi_enable");
	return is_early ? 0 : set_min_multi_recv(e, plan->min_multi_recv);
}

static int begin_receiving(struct endpoint *e, const struct fabric *f,
			   const struct fi_info *info,
			   const struct endpoint_plan *plan)
{
	if (memory_bind(&e->memory, f, e->ep) ||
	    (plan->transfer->check && plan->transfer->check(e, info)))
		return -1;
	return e->is_directed ? 0 : endpoint_refill(e);
}

int endpoint_open(struct endpoint *e, struct fabric *f, struct fi_info *info,
		  const struct options *o, const struct endpoint_plan *plan)
{
	int ret;

	if (open_queues_and_memory(e, f, o, plan))
		return -1;
	ret = fi_endpoint(f->domain, info, &e->ep, NULL);
	if (ret)
		return refuse_endpoint(f, ret, "fi_endpoint");
	if (bind_queues(e, f, o->selective || plan->counts_writes) ||
	    (plan->counts_writes &&
	     bind_counter(e, f, plan->wait_obj != FI_WAIT_NONE)))
		return -1;
	return enable(e, f, plan) ? -1 : begin_receiving(e, f, info, plan);
}

int endpoint_reopen(struct endpoint *e, const struct endpoint_objects *objects,
		    const struct fabric *f, const struct options *o,
		    const struct endpoint_plan *plan)
{
	e->ep = objects->ep;
	memcpy(e->cqs, objects->cqs, sizeof(e->cqs));
	e->cq_count = e->cqs[1] ? 2 : 1;
	e->counter = objects->counter;
	if (endpoint_prepare(e, o, plan) || open_memory(e, f, o, plan))
		return -1;
	endpoint_assign_buffers(e);
	return begin_receiving(e, f, f->info, plan);
}

int endpoint_set_peer(struct endpoint *e, fi_addr_t peer)
{
	e->peer = peer;
	if (e->is_directed)
		e->source = peer;
	return endpoint_refill(e);
}

int endpoint_open_peer(struct endpoint *e, const struct fabric *f,
		       fi_addr_t peer, const struct options *o,
		       const struct endpoint_plan *plan)
{
	if (open_queues_and_memory(e, f, o, plan))
		return -1;
	e->ep = e->parent->ep;
	e->borrows_ep = true;
	return endpoint_set_peer(e, peer);
}

void endpoint_release_reserve(struct endpoint *e)
{
	while (e->reserve_receives) {
		struct operation *op = e->reserve_receives;

		e->reserve_receives = op->next;
		op->next = e->spent_receives;
		e->spent_receives = op;
	}
}

static size_t length_of(const struct operation *list)
{
	size_t length = 0;

	for (; list; list = list->next)
		length++;
	return length;
}

size_t endpoint_posted_receives(const struct endpoint *e)
{
	return e->depth - length_of(e->spent_receives) -
	       length_of(e->reserve_receives);
}

void endpoint_add_totals(const struct endpoint *e,
			 struct endpoint_totals *totals)
{
	totals->sent += e->earlier.sent + e->counts.sent;
	totals->received += e->earlier.received + e->counts.received;
}

void endpoint_restart_counts(struct endpoint *e)
{
	e->earlier.sent += e->counts.sent;
	e->earlier.received += e->counts.received;
	e->counts = (struct endpoint_counts){0};
}

struct endpoint_objects endpoint_give_up_objects(struct endpoint *e)
{
	struct endpoint_objects objects = {.counter = e->counter};

	if (e->key_mapped_in)
		fi_mr_unmap_key(e->key_mapped_in, e->target.key);
	if (!e->borrows_ep) {
		memory_unbind(&e->memory, e->ep);
		objects.ep = e->ep;
	}
	if (!e->borrows_cqs)
		memcpy(objects.cqs, e->cqs, sizeof(e->cqs));
	e->key_mapped_in = NULL;
	e->counter = NULL;
	e->borrows_ep = e->borrows_cqs = true;
	return objects;
}

void endpoint_close_objects(const struct endpoint_objects *objects)
{
	close_if_open(objects->ep);
	for (unsigned i = 0; i < ARRAY_SIZE(objects->cqs); i++)
		close_if_open(objects->cqs[i]);
	close_if_open(objects->counter);
}

void endpoint_close(struct endpoint *e)
{
	const struct endpoint_objects objects = endpoint_give_up_objects(e);

	if (e->parent)
		endpoint_add_totals(e, &e->parent->earlier);
	endpoint_close_objects(&objects);
	if (!e->borrows_memory)
		memory_close(&e->memory);
	free(e->sends);
	free(e->entries);
}
