/*
 * Clients that come and go on rdm. A "message" is one visit: the client opens
 * a fresh endpoint, the server inserts its address, they make one round trip,
 * and then the one closes it and the other removes it.
 */
#include "fabric/names.h"
#include "workloads/lane.h"
#include "workloads/resources.h"
#include "workloads/workload.h"

static struct name names[MAX_RANKS];

/* Like a process of its own, a visitor shares no domain, av or CQ. */
static int arrive(struct session *s, struct fabric *f, struct endpoint *e)
{
	struct endpoint_plan plan = lane_plan(s, 1, FIRST_LANE_TAG);
	struct name name;

	plan.own_cq = plan.own_domain = true;
	if (fabric_branch(f, &s->fabric, s->options) ||
	    fabric_open_domain(f, f->info, s->options->ranks) ||
	    endpoint_open(e, f, f->info, s->options, &plan) ||
	    name_insert(f, &names[SERVER_RANK], &e->peer) ||
	    waiter_add_cq(&s->waiter, e->cqs[0]) || name_of(&e->ep->fid, &name))
		return -1;
	return control_send(&s->control, SERVER_RANK, CONTROL_ADDRESS, &name,
			    sizeof(name));
}

/* The visitor posts only one receive, so closing it cancels nothing. */
static int visit(struct session *s)
{
	const uint64_t start = now_ns();
	struct endpoint visitor = {0};
	struct fabric fabric;

	if (arrive(s, &fabric, &visitor) || session_send_to(s, &visitor) ||
	    lane_await(s, &visitor, 1) || lane_flush(s, &visitor))
		return -1;
	histogram_add(&s->latency, now_ns() - start);
	/* The server's reply may still need an acknowledgement from here. */
	if (session_barrier(s))
		return -1;
	waiter_drop_last_cq(&s->waiter);
	endpoint_take_touched(&s->endpoint);
	endpoint_close(&visitor);
	fabric_close(&fabric);
	return 0;
}

static int churn_client(struct session *s)
{
	static const struct name nobody;

	while (!s->window.over) {
		if (visit(s))
			return -1;
		s->delivered++;
		session_check_time(s, now_ns());
	}
	if (control_send(&s->control, SERVER_RANK, CONTROL_ADDRESS, &nobody,
			 sizeof(nobody)))
		return -1;
	return session_finish(s);
}

static int serve(struct session *s, const struct name *visitor)
{
	struct endpoint *lane = s->lanes;
	const uint64_t next = lane->counts.received + 1;

	if (name_insert(&s->fabric, visitor, &lane->peer) ||
	    lane_receive(s, lane, FIRST_LANE_TAG) ||
	    lane_await(s, lane, next) || session_send_to(s, lane) ||
	    lane_flush(s, lane) || session_barrier(s))
		return -1;
	return name_remove(&s->fabric, lane->peer);
}

static int churn_server(struct session *s)
{
	struct resources before, after;
	struct name visitor;

	if (resources_read(&before))
		return -1;
	do {
		if (control_recv(&s->control, FIRST_CLIENT_RANK,
				 CONTROL_ADDRESS, &visitor, sizeof(visitor)) ||
		    (visitor.length && serve(s, &visitor)))
			return -1;
	} while (visitor.length);
	if (resources_read(&after))
		return -1;
	session_count(s, "server_grown_bytes",
		      growth(before.resident_bytes, after.resident_bytes));
	session_count(s, "server_grown_descriptors",
		      excess(after.descriptors, before.descriptors));
	return session_finish(s);
}

static int churn_open(struct session *s)
{
	if (names_gather(&s->control, &s->endpoint.ep->fid, names))
		return -1;
	if (!is_server(s->options))
		return 0;
	return lane_open_empty(s, &transfer_tagged, 1);
}

static void churn_adjust(struct endpoint_plan *plan, const struct options *o)
{
	(void)o;
	plan->more_addresses = 1;
}

static const struct metric_spec metrics[] = {
	{
		.name = "bytes_per_client",
		.unit = "bytes",
		.help = "the growth of the server's resident memory, for each "
			"client that came and went",
		.formula = "per_message(server_grown_bytes)",
		.is_count = true,
		.resolution = 4096,
	},
	{
		.name = "descriptors_per_client",
		.unit = "descriptors",
		.help = "the same for its descriptors",
		.formula = "per_message(server_grown_descriptors)",
		.is_count = true,
		.resolution = 0.1,
	},
	{0},
};

const struct workload_ops workload_churn = {
	.name = "churn",
	.summary = "rdm clients come, make one round trip, and go",
	.transfer = &transfer_tagged,
	.metrics = metrics,
	.endpoints = NEEDS_RDM,
	.open = churn_open,
	.client = churn_client,
	.server = churn_server,
	.adjust = churn_adjust,
};
