/* Following a program from its fabric to its endpoints. */
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdio.h>

#include "witness/hooks.h"
#include "witness/objects.h"
#include "witness/posts.h"
#include "witness/waits.h"

static long on_setting_up(struct hook *hook, const union word *a)
{
	const struct fid *fid = a[0].pointer;
	int ret = (int)hook_call_real(hook, a);

	if (ret || depth_in_libfabric ||
	    (fid->fclass != FI_CLASS_EP && fid->fclass != FI_CLASS_TX_CTX))
		return ret;
	posts_watch(a[0].pointer);
	return 0;
}

/* A server with no connections can be reached once its endpoint is enabled. */
static long on_control(struct hook *hook, const union word *a)
{
	int ret = (int)on_setting_up(hook, a);

	if (!ret && !depth_in_libfabric && (int)a[1].number == FI_ENABLE)
		record_readiness();
	return ret;
}

static void watch_endpoint(struct fid_ep *ep)
{
	static const struct call calls[] = {
		CALL(fid, ops, control, on_control, NULL),
		CALL(fid_ep, cm, connect, on_setting_up, NULL),
		CALL(fid_ep, cm, accept, on_setting_up, NULL),
	};

	HOOKS_INSTALL(ep, calls);
	posts_watch(ep);
}

static void note_info(const struct fi_info *info)
{
	bool is_thread_safe = info->domain_attr &&
			      info->domain_attr->threading == FI_THREAD_SAFE;

	if (seen.endpoint || !info->ep_attr || !info->tx_attr || !info->rx_attr)
		return;
	seen.threading = is_thread_safe ? "safe" : "serialised";
	seen.endpoint = info->ep_attr->type == FI_EP_MSG   ? "msg"
			: info->ep_attr->type == FI_EP_RDM ? "rdm"
							   : "dgram";
	if (info->fabric_attr && info->fabric_attr->prov_name)
		COPY(seen.provider, info->fabric_attr->prov_name);
	seen.inject_size = info->tx_attr->inject_size;
	seen.tx_size = info->tx_attr->size;
	seen.rx_size = info->rx_attr->size;
	seen.iov_limit = info->tx_attr->iov_limit;
}

/* Calls the real function, and gives the object that it made for the program.
 */
static void *made_by(struct hook *hook, const union word *a, int place,
		     int *ret)
{
	*ret = (int)hook_call_real(hook, a);
	return *ret || depth_in_libfabric ? NULL : *(void **)a[place].pointer;
}

static long on_endpoint(struct hook *hook, const union word *a)
{
	int ret;
	struct fid_ep *ep = made_by(hook, a, 2, &ret);

	if (ep) {
		note_info(a[1].pointer);
		watch_endpoint(ep);
	}
	return ret;
}

static long on_context(struct hook *hook, const union word *a)
{
	int ret;
	struct fid_ep *context = made_by(hook, a, 3, &ret);

	if (context)
		watch_endpoint(context);
	return ret;
}

static long on_scalable_endpoint(struct hook *hook, const union word *a)
{
	static const struct call calls[] = {
		CALL(fid_ep, ops, tx_ctx, on_context, NULL),
	};
	int ret;
	struct fid_ep *ep = made_by(hook, a, 2, &ret);

	if (ep) {
		note_info(a[1].pointer);
		HOOKS_INSTALL(ep, calls);
	}
	return ret;
}

static long on_cq(struct hook *hook, const union word *a)
{
	int ret;
	struct fid_cq *cq = made_by(hook, a, 2, &ret);

	if (cq && is_counting)
		waits_watch_cq(cq);
	return ret;
}

static long on_domain(struct hook *hook, const union word *a)
{
	static const struct call calls[] = {
		CALL(fid_domain, ops, endpoint, on_endpoint, NULL),
		CALL(fid_domain, ops, scalable_ep, on_scalable_endpoint, NULL),
		CALL(fid_domain, ops, cq_open, on_cq, NULL),
	};
	int ret;
	struct fid_domain *domain = made_by(hook, a, 2, &ret);

	if (domain)
		HOOKS_INSTALL(domain, calls);
	return ret;
}

static long on_listen(struct hook *hook, const union word *a)
{
	int ret = (int)hook_call_real(hook, a);

	if (!ret)
		record_readiness();
	return ret;
}

static long on_passive_endpoint(struct hook *hook, const union word *a)
{
	static const struct call calls[] = {
		CALL(fid_pep, cm, listen, on_listen, NULL),
	};
	int ret;
	struct fid_pep *pep = made_by(hook, a, 2, &ret);

	if (pep)
		HOOKS_INSTALL(pep, calls);
	return ret;
}

void objects_watch(struct fid_fabric *fabric)
{
	static const struct call calls[] = {
		CALL(fid_fabric, ops, domain, on_domain, NULL),
		CALL(fid_fabric, ops, passive_ep, on_passive_endpoint, NULL),
	};

	HOOKS_INSTALL(fabric, calls);
	if (is_counting)
		waits_watch_fabric(fabric);
}
