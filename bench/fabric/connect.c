#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "fabric/connect.h"
#include "fabric/names.h"
#include "fabric/targets.h"
#include "support/outcome.h"
#include "support/startup.h"

/* Providers append connection data of their own. */
union event {
	struct fi_eq_cm_entry cm;
	char room[512];
};

int connection_next_event(struct fabric *f, struct cm_event *event)
{
	struct fi_eq_err_entry error = {0};
	union event entry;
	ssize_t ret = fi_eq_read(f->eq, &event->kind, &entry, sizeof(entry), 0);

	if (ret == -FI_EAGAIN || !ret)
		return 0;
	if (ret > 0) {
		*event = (struct cm_event){event->kind, 0, entry.cm.fid,
					   entry.cm.info};
		return 1;
	}
	if (ret != -FI_EAVAIL || fi_eq_readerr(f->eq, &error, 0) <= 0)
		return fail(ret, "fi_eq_read");
	*event = (struct cm_event){.error = error.err ? -abs(error.err)
						      : -FI_EOTHER,
				   .fid = error.fid};
	return 1;
}

int connection_refuse_event(const struct cm_event *event)
{
	if (event->error)
		return fail_as(FAILURE_CONNECTION, event->error,
			       "the connection failed");
	if (event->kind == FI_SHUTDOWN)
		return fail_as(FAILURE_PEER_LEFT, 0,
			       "the peer shut the connection down");
	return fail(0, "unexpected event %s",
		    fi_tostr(&event->kind, FI_TYPE_EQ_EVENT));
}

/* An exact trial counts nothing in here, since how long it polls varies. */
static NOINLINE int await_event(struct fabric *f,
				const struct endpoint_plan *plan,
				uint32_t expected, struct cm_event *event)
{
	for (;;) {
		int ret = connection_next_event(f, event);

		if (ret < 0)
			return ret;
		if (ret && !event->error && event->kind == expected)
			return 0;
		/* An earlier child's FI_SHUTDOWN may arrive only now. */
		if (ret && !(plan->parent && event->kind == FI_SHUTDOWN))
			return connection_refuse_event(event);
		/* The provider's connection thread may need this core. */
		sched_yield();
	}
}

static int send_name(struct control *control, struct fid *fid)
{
	struct name name;

	if (name_of(fid, &name))
		return -1;
	return control_send(control, FIRST_CLIENT_RANK, CONTROL_ADDRESS, &name,
			    sizeof(name));
}

static int start_listening(struct connection *c, struct fabric *f)
{
	int ret = fi_passive_ep(f->fabric, f->info, &c->listener, NULL);

	if (!ret)
		ret = fi_pep_bind(c->listener, &f->eq->fid, 0);
	if (!ret)
		ret = fi_listen(c->listener);
	return ret ? fail(ret, "cannot listen on the fabric") : 0;
}

static int open_endpoint(struct fabric *f, struct endpoint *e,
			 struct fi_info *info, const struct options *o,
			 const struct endpoint_plan *plan)
{
	startup_lap(STARTUP_CONNECT);
	if ((!f->domain &&
	     fabric_open_domain(f, info, o->ranks + plan->more_addresses)) ||
	    endpoint_open(e, f, info, o, plan))
		return -1;
	startup_lap(STARTUP_OPEN);
	return 0;
}

int connection_accept(struct fabric *f, struct endpoint *e,
		      struct fi_info *request, const struct options *o,
		      const struct endpoint_plan *plan)
{
	int ret = open_endpoint(f, e, request, o, plan);

	fi_freeinfo(request);
	if (ret)
		return -1;
	ret = fi_accept(e->ep, NULL, 0);
	return ret ? fail(ret, "fi_accept") : 0;
}

static int accept_peer(struct connection *c, struct fabric *f,
		       struct endpoint *e, struct control *control,
		       const struct options *o,
		       const struct endpoint_plan *plan)
{
	struct cm_event event;

	if ((!c->listener && start_listening(c, f)) ||
	    send_name(control, &c->listener->fid) ||
	    await_event(f, plan, FI_CONNREQ, &event) ||
	    connection_accept(f, e, event.info, o, plan))
		return -1;
	return await_event(f, plan, FI_CONNECTED, &event);
}

/* verbs resolves its route in fi_endpoint(), so it needs the address early. */
static int learn_destination(struct fi_info *info, struct control *control)
{
	struct name name;

	if (control_recv(control, SERVER_RANK, CONTROL_ADDRESS, &name,
			 sizeof(name)))
		return -1;
	return name_set_destination(info, &name);
}

static int dial(struct fabric *f, struct endpoint *e)
{
	int ret = fi_connect(e->ep, f->info->dest_addr, NULL, 0);

	return ret ? fail(ret, "fi_connect") : 0;
}

int connection_call(struct fabric *f, struct endpoint *e,
		    const struct options *o, const struct endpoint_plan *plan)
{
	return open_endpoint(f, e, f->info, o, plan) ? -1 : dial(f, e);
}

static int call_peer(struct connection *c, struct fabric *f, struct endpoint *e,
		     struct control *control, const struct options *o,
		     const struct endpoint_plan *plan)
{
	struct cm_event event;
	uint64_t start;

	if (learn_destination(f->info, control) ||
	    open_endpoint(f, e, f->info, o, plan))
		return -1;
	start = now_ns();
	if (dial(f, e) || await_event(f, plan, FI_CONNECTED, &event))
		return -1;
	if (!c->connect_ns)
		c->connect_ns = now_ns() - start;
	return 0;
}

/* The server inserts every client, and a client only the server. */
int connection_meet(struct fabric *f, struct endpoint *e,
		    struct control *control, bool is_new_peer)
{
	static struct name names[MAX_RANKS];
	unsigned peer = control_peer(control);
	unsigned end = peer == SERVER_RANK ? peer + 1 : control->ranks;

	if (names_gather(control, &e->ep->fid, names))
		return -1;
	for (unsigned rank = peer; is_new_peer && rank < end; rank++)
		if (name_insert(f, &names[rank], &f->addresses[rank]))
			return -1;
	if (endpoint_set_peer(e, f->addresses[peer]))
		return -1;
	return targets_swap(e, f, control);
}

static int open_rdm(struct fabric *f, struct endpoint *e,
		    struct control *control, const struct options *o,
		    const struct endpoint_plan *plan)
{
	bool is_lane = plan->fans_in && is_server(o);

	if (is_lane ? endpoint_open_peer(e, f, FI_ADDR_UNSPEC, o, plan)
		    : open_endpoint(f, e, f->info, o, plan))
		return -1;
	return connection_meet(f, e, control, is_lane || !plan->fans_in);
}

int connection_open(struct connection *c, struct fabric *f, struct endpoint *e,
		    struct control *control, const struct options *o,
		    const struct endpoint_plan *plan)
{
	if (o->endpoint_type == ENDPOINT_RDM)
		return open_rdm(f, e, control, o, plan);
	if (is_server(o) ? accept_peer(c, f, e, control, o, plan)
			 : call_peer(c, f, e, control, o, plan))
		return -1;
	return targets_swap(e, f, control);
}

void connection_close(struct connection *c)
{
	close_if_open(c->listener);
}
