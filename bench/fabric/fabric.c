#include "fabric/fabric.h"
#include "support/outcome.h"
#include "support/startup.h"

#define EQ_SIZE 64

int fabric_check_limits(const struct fi_info *info, const struct options *o)
{
	if (o->size > info->ep_attr->max_msg_size)
		return unsupported(
			0, "the provider's largest message is %zu bytes",
			info->ep_attr->max_msg_size);
	if (o->inject && o->size > info->tx_attr->inject_size)
		return unsupported(0, "fi_inject takes at most %zu bytes here",
				   info->tx_attr->inject_size);
	if (o->endpoint_type == ENDPOINT_MSG && o->directed)
		return unsupported(0, "directed receives need rdm endpoints");
	if (o->endpoint_type == ENDPOINT_RDM && o->eq != EQ_OFF)
		return unsupported(0, "an rdm endpoint has no connection "
				      "events; use --eq off");
	return 0;
}

static int open_eq(struct fabric *f, const struct options *o,
		   enum fi_wait_obj wait_obj)
{
	struct fi_eq_attr attr = {.size = EQ_SIZE, .wait_obj = wait_obj};
	int ret;

	if (o->endpoint_type == ENDPOINT_RDM)
		return 0;
	ret = fi_eq_open(f->fabric, &attr, &f->eq, NULL);
	return ret ? fail(ret, "fi_eq_open") : 0;
}

int fabric_open(struct fabric *f, const struct options *o,
		const struct fabric_request *request)
{
	struct provider_choice choice = {0};
	int ret = provider_find(&choice, o, request);

	f->api = choice.api;
	f->info = choice.info;
	f->deepened_to = choice.deepened_to;
	if (ret || fabric_check_limits(f->info, o))
		return -1;
	startup_lap(STARTUP_GETINFO);
	ret = fi_fabric(f->info->fabric_attr, &f->fabric, NULL);
	if (ret)
		return fail(ret, "fi_fabric");
	ret = open_eq(f, o, o->eq == EQ_EPOLL ? FI_WAIT_FD : FI_WAIT_NONE);
	startup_lap(STARTUP_OPEN);
	return ret;
}

int fabric_branch(struct fabric *branch, const struct fabric *f,
		  const struct options *o)
{
	*branch = (struct fabric){.api = f->api,
				  .info = f->info,
				  .fabric = f->fabric,
				  .is_branch = true};
	return open_eq(branch, o, FI_WAIT_NONE);
}

int fabric_open_domain(struct fabric *f, struct fi_info *info, size_t addresses)
{
	struct fi_av_attr av_attr = {.type = info->domain_attr->av_type,
				     .count = addresses};
	int ret = fi_domain(f->fabric, info, &f->domain, NULL);

	if (ret)
		return fail(ret, "fi_domain");
	if (f->eq)
		return 0;
	if (av_attr.type == FI_AV_UNSPEC)
		av_attr.type = FI_AV_TABLE;
	ret = fi_av_open(f->domain, &av_attr, &f->av, NULL);
	return ret ? fail(ret, "fi_av_open") : 0;
}

void fabric_close(struct fabric *f)
{
	close_if_open(f->av);
	close_if_open(f->domain);
	close_if_open(f->eq);
	if (f->is_branch)
		return;
	close_if_open(f->fabric);
	fi_freeinfo(f->info);
}

void fabric_write_info(const struct fabric *f, struct json *j)
{
	const struct fi_info *info = f->info;
	char api[32];

	if (!info)
		return;
	snprintf(api, sizeof(api), "%u.%u", FI_MAJOR(f->api), FI_MINOR(f->api));
	json_open_object(j, "info");
	json_string(j, "api", api);
	json_string(j, "provider", info->fabric_attr->prov_name);
	json_string(j, "domain", info->domain_attr->name);
	json_string(j, "threading",
		    fi_tostr(&info->domain_attr->threading, FI_TYPE_THREADING));
	json_string(
		j, "data_progress",
		fi_tostr(&info->domain_attr->data_progress, FI_TYPE_PROGRESS));
	json_u64(j, "tx_size", info->tx_attr->size);
	json_u64(j, "rx_size", info->rx_attr->size);
	json_u64(j, "inject_size", info->tx_attr->inject_size);
	json_u64(j, "iov_limit", info->tx_attr->iov_limit);
	json_close_object(j);
}
