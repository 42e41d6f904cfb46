#include <stdio.h>
#include <strings.h>

#include "core/offers.h"
#include "core/protocol.h"
#include "fabric/fabric.h"
#include "support/util.h"

/* A survey has no cell that needs deeper queues. */
#define DEEPEST_ASKED 1024

struct offer {
	const char *provider;
	char answered_by[64]; /* the layers that stand in for it, if any do */
	uint64_t endpoint_type;
	bool sends_untagged, has_epoll, has_sread;
	uint64_t inject_size, iov_limit, largest_message, deepest_queues;
};

static bool has_cq_to_sleep_on(struct fid_domain *domain,
			       enum fi_wait_obj wait_obj)
{
	struct fi_cq_attr attr = {.format = FI_CQ_FORMAT_MSG,
				  .wait_obj = wait_obj};
	struct fid_cq *cq;
	int fd = -1;
	bool can_sleep;

	if (fi_cq_open(domain, &attr, &cq, NULL))
		return false;
	can_sleep = wait_obj != FI_WAIT_FD ||
		    (!fi_control(&cq->fid, FI_GETWAIT, &fd) && fd >= 0);
	fi_close(&cq->fid);
	return can_sleep;
}

static void try_waits(struct fi_info *info, struct offer *offer)
{
	struct fabric f = {0};

	if (!fi_fabric(info->fabric_attr, &f.fabric, NULL) &&
	    !fi_domain(f.fabric, info, &f.domain, NULL)) {
		offer->has_epoll = has_cq_to_sleep_on(f.domain, FI_WAIT_FD);
		offer->has_sread = has_cq_to_sleep_on(f.domain, FI_WAIT_UNSPEC);
	}
	fabric_close(&f);
}

/*
 * Asked for a core provider, libfabric also answers with layers over it. An
 * application gets the first of those if the provider has no answer of its own.
 */
static struct fi_info *find_info(const struct options *o, uint32_t api,
				 uint64_t caps, size_t depth)
{
	const struct fabric_request request = {.caps = caps};
	struct fi_info *hints = provider_make_hints(o, api, &request);
	struct query query = {.api = api, .hints = hints};
	struct fi_info *answers = NULL, *info;

	if (hints)
		hints->tx_attr->size = hints->rx_attr->size = depth;
	if (hints && provider_ask(&query, hints, o, &answers))
		answers = NULL;
	for (info = answers; info; info = info->next)
		if (!strcasecmp(info->fabric_attr->prov_name, o->provider))
			break;
	if (answers)
		info = fi_dupinfo(info ?: answers);
	fi_freeinfo(answers);
	fi_freeinfo(hints);
	return info;
}

static uint64_t depth_of(const struct fi_info *info)
{
	return min_u64(info->tx_attr->size, info->rx_attr->size);
}

/* A provider may give deeper queues than its usual ones, if it is asked. */
static uint64_t find_deepest(const struct options *o, uint32_t api,
			     uint64_t caps, uint64_t usual)
{
	for (size_t depth = DEEPEST_ASKED; depth > usual; depth /= 2) {
		struct fi_info *info = find_info(o, api, caps, depth);
		bool is_given = info && depth_of(info) >= depth;

		fi_freeinfo(info);
		if (is_given)
			return depth;
	}
	return usual;
}

static bool find_offer(const struct options *o, uint32_t api,
		       struct offer *offer)
{
	struct fi_info *untagged = find_info(o, api, FI_MSG, 0);
	struct fi_info *info = untagged ?: find_info(o, api, FI_TAGGED, 0);

	if (!info)
		return false;
	*offer = (struct offer){
		.provider = o->provider,
		.endpoint_type = o->endpoint_type,
		.sends_untagged = untagged,
		.inject_size = info->tx_attr->inject_size,
		.iov_limit = min_u64(info->tx_attr->iov_limit,
				     info->rx_attr->iov_limit),
		.largest_message =
			min_u64(info->ep_attr->max_msg_size, MAX_BYTES),
		.deepest_queues = find_deepest(
			o, api, untagged ? FI_MSG : FI_TAGGED, depth_of(info)),
	};
	if (strcasecmp(info->fabric_attr->prov_name, o->provider) != 0)
		snprintf(offer->answered_by, sizeof(offer->answered_by), "%s",
			 info->fabric_attr->prov_name);
	try_waits(info, offer);
	fi_freeinfo(info);
	return true;
}

static void write_offer(const struct offer *offer, struct json *j)
{
	json_open_object(j, NULL);
	json_string(j, "provider", offer->provider);
	if (offer->answered_by[0])
		json_string(j, "answered_by", offer->answered_by);
	json_string(j, "endpoint",
		    offer->endpoint_type == ENDPOINT_RDM ? "rdm" : "msg");
	json_string(j, "sends", offer->sends_untagged ? "any" : "tagged");
	json_u64(j, "inject_size", offer->inject_size);
	json_u64(j, "iov_limit", offer->iov_limit);
	json_u64(j, "largest_message", offer->largest_message);
	json_u64(j, "deepest_queues", offer->deepest_queues);
	/* The most usual wait comes first. */
	json_open_array(j, "sleeping_waits");
	if (offer->has_epoll)
		json_string(j, NULL, "epoll");
	if (offer->has_sread)
		json_string(j, NULL, "sread");
	json_close_array(j);
	json_close_object(j);
}

/* UCX logs on stdout, so the answer begins only after the last question. */
void offers_run(const struct options *o)
{
	struct offer offers[2 * TEXT_LIST_MAX];
	struct options asked = *o;
	size_t count = 0;
	struct json j;
	uint32_t api;

	if (provider_choose_api(o->api, &api))
		return;
	for (unsigned i = 0; i < o->offers.count; i++) {
		asked.provider = o->offers.items[i];
		asked.endpoint_type = ENDPOINT_MSG;
		count += find_offer(&asked, api, &offers[count]);
		asked.endpoint_type = ENDPOINT_RDM;
		count += find_offer(&asked, api, &offers[count]);
	}
	j = protocol_begin(stdout, "offers");
	json_open_array(&j, "offers");
	for (size_t i = 0; i < count; i++)
		write_offer(&offers[i], &j);
	json_close_array(&j);
	protocol_end(&j);
}
