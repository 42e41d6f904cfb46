#include <sched.h>
#include <stdlib.h>

#include "fabric/connect.h"
#include "support/outcome.h"
#include "workloads/scenario/objects.h"

#define CQ_ENTRIES ((size_t)4 * DEEP_QUEUES)
#define ADDRESSES 16

/* Each of libfabric's objects begins with its fid. */
#define close_one(object, what) objects_close_one((struct fid *)(object), what)

int objects_close_one(struct fid *fid, const char *what)
{
	int ret = fid ? fi_close(fid) : 0;

	return ret ? fail(ret, "fi_close of %s", what) : 0;
}

static bool has(const struct objects *o, enum trait trait)
{
	return program_has(o->program, trait);
}

static int open_cq(struct objects *o, unsigned index)
{
	struct fi_cq_attr attr = {
		.size = CQ_ENTRIES,
		.format = o->is_rdm ? FI_CQ_FORMAT_TAGGED : FI_CQ_FORMAT_DATA,
		.wait_obj = FI_WAIT_FD,
	};
	struct fid_cq **cq = &o->cqs[index];
	int ret;

	o->cq_fds[index] = -1;
	if (has(o, TRAIT_SLEEPER) &&
	    !fi_cq_open(o->fabric.domain, &attr, cq, NULL)) {
		if (fi_control(&(*cq)->fid, FI_GETWAIT, &o->cq_fds[index]))
			o->cq_fds[index] = -1;
		return 0;
	}
	attr.wait_obj = FI_WAIT_NONE;
	ret = fi_cq_open(o->fabric.domain, &attr, cq, NULL);
	return ret ? fail(ret, "fi_cq_open") : 0;
}

static int open_queues(struct objects *o)
{
	struct fi_cntr_attr attr = {.events = FI_CNTR_EVENTS_COMP};

	o->cq_count = has(o, TRAIT_SPLIT_CQS) ? 2 : 1;
	for (unsigned i = 0; i < o->cq_count; i++)
		if (open_cq(o, i))
			return -1;
	if (has(o, TRAIT_COUNTER) &&
	    fi_cntr_open(o->fabric.domain, &attr, &o->counter, NULL)) {
		o->counter = NULL;
		o->program->parts.has[TRAIT_COUNTER] = false;
	}
	return 0;
}

static int bind_queues(struct objects *o, struct fid_ep *ep)
{
	const struct fabric *f = &o->fabric;
	const uint64_t selective =
		has(o, TRAIT_SELECTIVE) ? FI_SELECTIVE_COMPLETION : 0;
	int ret = fi_ep_bind(ep, f->eq ? &f->eq->fid : &f->av->fid, 0);

	if (!ret)
		ret = fi_ep_bind(ep, &o->cqs[0]->fid, FI_RECV);
	if (!ret)
		ret = fi_ep_bind(ep, &o->cqs[o->cq_count - 1]->fid,
				 FI_TRANSMIT | selective);
	if (!ret && o->counter)
		ret = fi_ep_bind(ep, &o->counter->fid,
				 FI_SEND | FI_READ | FI_WRITE);
	return ret ? fail(ret, "fi_ep_bind") : 0;
}

static int set_option(const struct objects *o, struct fid_ep *ep)
{
	const size_t bytes = program_min_multi_recv(o->program);

	return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			 &bytes, sizeof(bytes));
}

static int check_option(const struct objects *o, struct fid_ep *ep)
{
	const size_t set = program_min_multi_recv(o->program);
	size_t bytes = 0, length = sizeof(bytes);
	int ret = fi_getopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV,
			    &bytes, &length);

	if (ret || bytes == set)
		return 0;
	return fail(0, "fi_getopt gave %zu for FI_OPT_MIN_MULTI_RECV, not %zu",
		    bytes, set);
}

/* A provider may refuse to set an option on an endpoint that is enabled. */
int objects_try_option(struct objects *o)
{
	if (check_option(o, o->eps[0]))
		return -1;
	set_option(o, o->eps[0]);
	return 0;
}

static int open_endpoint(struct objects *o, struct fi_info *info,
			 struct fid_ep **ep)
{
	int ret = fi_endpoint(o->fabric.domain, info, ep, NULL);

	if (ret && has(o, TRAIT_DEEP_QUEUES))
		return unsupported(ret, "fi_endpoint with queues of %d",
				   DEEP_QUEUES);
	if (ret)
		return fail(ret, "fi_endpoint");
	if (has(o, TRAIT_MULTI_RECV) && set_option(o, *ep))
		o->program->parts.has[TRAIT_MULTI_RECV] = false;
	o->program->parts.has[TRAIT_EARLY_GETOPT] &= has(o, TRAIT_MULTI_RECV);
	if ((has(o, TRAIT_EARLY_GETOPT) && check_option(o, *ep)) ||
	    bind_queues(o, *ep))
		return -1;
	ret = fi_enable(*ep);
	return ret ? fail(ret, "fi_enable") : 0;
}

int objects_try_spare_endpoint(struct objects *o)
{
	struct fid_ep *ep = NULL;

	if (open_endpoint(o, o->fabric.info, &ep))
		return -1;
	return close_one(ep, "an endpoint");
}

static int start_listening(struct objects *o)
{
	struct fabric *f = &o->fabric;
	int ret = fi_passive_ep(f->fabric, f->info, &o->listener, NULL);

	if (!ret)
		ret = fi_pep_bind(o->listener, &f->eq->fid, 0);
	if (!ret)
		ret = fi_listen(o->listener);
	return ret ? fail(ret, "cannot listen on the fabric") : 0;
}

int objects_open(struct objects *o)
{
	struct fi_eq_attr attr = {.size = 64, .wait_obj = FI_WAIT_NONE};
	struct fabric *f = &o->fabric;
	int ret = fi_fabric(f->info->fabric_attr, &f->fabric, NULL);

	if (ret)
		return fail(ret, "fi_fabric");
	ret = o->is_rdm ? 0 : fi_eq_open(f->fabric, &attr, &f->eq, NULL);
	if (ret)
		return fail(ret, "fi_eq_open");
	if (fabric_open_domain(f, f->info, ADDRESSES) || open_queues(o))
		return -1;
	return o->is_rdm ? open_endpoint(o, f->info, &o->eps[0])
			 : start_listening(o);
}

int objects_insert(struct objects *o, unsigned rank)
{
	if (!o->is_rdm || o->is_inserted[rank])
		return 0;
	if (name_insert(&o->fabric, &o->names[rank],
			&o->fabric.addresses[rank]))
		return -1;
	o->is_inserted[rank] = true;
	return 0;
}

int objects_remove(struct objects *o, unsigned rank)
{
	if (!o->is_inserted[rank])
		return 0;
	o->is_inserted[rank] = false;
	return name_remove(&o->fabric, o->fabric.addresses[rank]);
}

/* A connection that was closed earlier may say so only now. */
static int await_event(struct objects *o, uint32_t kind, struct cm_event *event)
{
	for (;;) {
		int ret = connection_next_event(&o->fabric, event);

		if (ret < 0)
			return ret;
		if (ret && !event->error && event->kind == kind)
			return 0;
		if (ret && event->kind != FI_SHUTDOWN)
			return connection_refuse_event(event);
		sched_yield();
	}
}

static int accept_peer(struct objects *o, unsigned peer)
{
	struct cm_event event;
	int ret;

	if (await_event(o, FI_CONNREQ, &event))
		return -1;
	ret = open_endpoint(o, event.info, &o->eps[peer]);
	fi_freeinfo(event.info);
	if (ret)
		return -1;
	ret = fi_accept(o->eps[peer], NULL, 0);
	return ret ? fail(ret, "fi_accept")
		   : await_event(o, FI_CONNECTED, &event);
}

static int call_peer(struct objects *o, unsigned peer)
{
	struct fi_info *info = o->fabric.info;
	struct cm_event event;
	int ret;

	if (name_set_destination(info, &o->names[peer]) ||
	    open_endpoint(o, info, &o->eps[peer]))
		return -1;
	ret = fi_connect(o->eps[peer], info->dest_addr, NULL, 0);
	return ret ? fail(ret, "fi_connect")
		   : await_event(o, FI_CONNECTED, &event);
}

static int connect_pair(struct objects *o, unsigned caller, unsigned callee)
{
	if ((o->rank == caller && call_peer(o, callee)) ||
	    (o->rank == callee && accept_peer(o, caller)))
		return -1;
	return control_barrier(o->control, NULL);
}

int objects_connect(struct objects *o)
{
	const unsigned ranks = o->program->ranks;

	if (names_gather(o->control,
			 o->is_rdm ? &o->eps[0]->fid : &o->listener->fid,
			 o->names))
		return -1;
	for (unsigned one = 0; one < ranks; one++) {
		if (one != o->rank && !has(o, TRAIT_LATE_ADDRESSES) &&
		    objects_insert(o, one))
			return -1;
		for (unsigned other = 0; !o->is_rdm && other < one; other++)
			if (connect_pair(o, one, other))
				return -1;
	}
	return 0;
}

static int reconnect(struct objects *o, const struct step *step)
{
	const unsigned peer = o->rank == step->from ? step->to : step->from;

	/* The peer may have closed first, so this call may fail. */
	if (o->rank == step->from)
		fi_shutdown(o->eps[peer], 0);
	if ((o->rank == step->from || o->rank == step->to) &&
	    close_one(o->eps[peer], "an endpoint"))
		return -1;
	return control_barrier(o->control, NULL)
		       ? -1
		       : connect_pair(o, step->from, step->to);
}

int objects_reopen(struct objects *o, const struct step *step)
{
	if (!o->is_rdm)
		return reconnect(o, step);
	if (objects_remove(o, step->to) || control_barrier(o->control, NULL))
		return -1;
	if (o->rank == step->to &&
	    (close_one(o->eps[0], "an endpoint") ||
	     open_endpoint(o, o->fabric.info, &o->eps[0])))
		return -1;
	return objects_connect(o);
}

int objects_register(struct objects *o, void *buffer, size_t size,
		     struct fid_mr **mr)
{
	const struct fi_info *info = o->fabric.info;
	struct memory how = {.access = FI_SEND | FI_RECV};

	if (info->caps & (FI_RMA | FI_ATOMIC))
		how.access |=
			FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	if (info->domain_attr->mr_mode & COMPAT_MR_ENDPOINT)
		how.bound_to = o->eps[0];
	return memory_register_as(&how, &o->fabric,
				  (struct iovec){buffer, size}, ++o->next_key,
				  mr);
}

int objects_close(struct objects *o)
{
	struct fabric *f = &o->fabric;

	for (unsigned i = 0; i < SCENARIO_RANKS; i++)
		if (close_one(o->eps[i], "an endpoint"))
			return -1;
	if (close_one(o->listener, "the passive endpoint") ||
	    close_one(o->counter, "the counter") ||
	    close_one(o->cqs[0], "a CQ") || close_one(o->cqs[1], "a CQ") ||
	    close_one(f->av, "the AV") || close_one(f->domain, "the domain") ||
	    close_one(f->eq, "the EQ") || close_one(f->fabric, "the fabric"))
		return -1;
	fi_freeinfo(f->info);
	return 0;
}
