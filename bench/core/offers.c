#include <strings.h>

#include "core/offers.h"
#include "core/protocol.h"
#include "fabric/provider.h"
#include "support/util.h"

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

/* The waits that sleep are listed with the most usual first. */
static void write_waits(struct fi_info *info, struct json *j)
{
	struct fabric f = {0};

	json_open_array(j, "sleeping_waits");
	if (!fi_fabric(info->fabric_attr, &f.fabric, NULL) &&
	    !fi_domain(f.fabric, info, &f.domain, NULL)) {
		if (has_cq_to_sleep_on(f.domain, FI_WAIT_FD))
			json_string(j, NULL, "epoll");
		if (has_cq_to_sleep_on(f.domain, FI_WAIT_UNSPEC))
			json_string(j, NULL, "sread");
	}
	json_close_array(j);
	fabric_close(&f);
}

/* Asked for a core provider, libfabric also answers with layers over it. */
static struct fi_info *find_offer(const struct options *o, uint32_t api,
				  uint64_t caps)
{
	const struct fabric_request request = {.caps = caps};
	struct fi_info *hints = provider_make_hints(o, api, &request);
	struct query query = {.api = api, .hints = hints};
	struct fi_info *answers = NULL, *info;

	if (hints && provider_ask(&query, hints, o, &answers))
		answers = NULL;
	for (info = answers; info; info = info->next)
		if (!strcasecmp(info->fabric_attr->prov_name, o->provider))
			break;
	if (info)
		info = fi_dupinfo(info);
	fi_freeinfo(answers);
	fi_freeinfo(hints);
	return info;
}

static void write_offer(const struct options *o, uint32_t api, struct json *j)
{
	struct fi_info *untagged = find_offer(o, api, FI_MSG);
	struct fi_info *info = untagged ?: find_offer(o, api, FI_TAGGED);

	if (!info)
		return;
	json_open_object(j, NULL);
	json_string(j, "provider", o->provider);
	json_string(j, "endpoint",
		    o->endpoint_type == ENDPOINT_RDM ? "rdm" : "msg");
	json_string(j, "sends", untagged ? "any" : "tagged");
	json_u64(j, "inject_size", info->tx_attr->inject_size);
	json_u64(j, "iov_limit",
		 min_u64(info->tx_attr->iov_limit, info->rx_attr->iov_limit));
	write_waits(info, j);
	json_close_object(j);
	fi_freeinfo(info);
}

void offers_run(const struct options *o)
{
	struct options asked = *o;
	struct json j;
	uint32_t api;

	if (provider_choose_api(o->api, &api))
		return;
	j = protocol_begin(stdout, "offers");
	json_open_array(&j, "offers");
	for (unsigned i = 0; i < o->offers.count; i++) {
		asked.provider = o->offers.items[i];
		asked.endpoint_type = ENDPOINT_MSG;
		write_offer(&asked, api, &j);
		asked.endpoint_type = ENDPOINT_RDM;
		write_offer(&asked, api, &j);
	}
	json_close_array(&j);
	protocol_end(&j);
}
