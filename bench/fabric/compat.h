/* The differences between libfabric 1.4 and 2.x that measuring meets. */
#ifndef BENCH_COMPAT_H
#define BENCH_COMPAT_H

/* Older libfabric headers use struct iovec without including this. */
#include <sys/uio.h>

#include <errno.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_eq.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <string.h>

#define COMPAT_HEADER_API FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION)
#define COMPAT_OLDEST_API FI_VERSION(1, 4)

/* API 1.4's registration modes, by value: their names warn from 2.0. */
#define COMPAT_LOCAL_MR (UINT64_C(1) << 55)
#define COMPAT_MR_BASIC 1
#define COMPAT_OLD_MR_MODES 3 /* FI_MR_BASIC and FI_MR_SCALABLE */

/* Room for struct fi_context2, which 1.4 lacks. */
struct compat_context {
	void *reserved[8];
};

/* A library newer than our headers may fill in a longer entry. */
union compat_cq_error {
	struct fi_cq_err_entry entry;
	char room[256];
};

/* Likewise, it may read longer attributes. */
union compat_mr_attr {
	char room[256];
	struct fi_mr_attr attr;
};

#ifdef FI_MR_LOCAL

static inline bool compat_has_mr_bits(uint32_t api)
{
	return api >= FI_VERSION(1, 5);
}

#define COMPAT_CONTEXT2 FI_CONTEXT2
#define COMPAT_MR_LOCAL FI_MR_LOCAL
#define COMPAT_MR_VIRT_ADDR FI_MR_VIRT_ADDR
#define COMPAT_MR_BITS                                                         \
	(FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)
/*
 * Every bit from FI_MR_LOCAL to FI_MR_COLLECTIVE. Of the rarer ones, only
 * FI_MR_ENDPOINT and FI_MR_RAW concern memory that is used as ours is.
 */
#define COMPAT_ALL_MR_BITS 0xffc
#define COMPAT_MR_ENDPOINT FI_MR_ENDPOINT
#define COMPAT_MR_RAW FI_MR_RAW

static inline bool compat_names_are_strings(const struct fi_info *info)
{
	return info->addr_format == FI_ADDR_STR;
}

#else

static inline bool compat_has_mr_bits(uint32_t api)
{
	(void)api;
	return false;
}

#define COMPAT_CONTEXT2 0
#define COMPAT_MR_LOCAL 0
#define COMPAT_MR_VIRT_ADDR 0
#define COMPAT_MR_BITS 0
#define COMPAT_ALL_MR_BITS 0
#define COMPAT_MR_ENDPOINT 0
#define COMPAT_MR_RAW 0

static inline bool compat_names_are_strings(const struct fi_info *info)
{
	(void)info;
	return false;
}

/* No provider of 1.4 demands the modes that need these calls. */
static inline int compat_absent(const void *object, ...)
{
	(void)object;
	return -FI_ENOSYS;
}

#define fi_mr_enable compat_absent
#define fi_mr_raw_attr compat_absent
#define fi_mr_map_raw compat_absent
#define fi_mr_unmap_key compat_absent

#endif

/* The modes that the benchmark, and most applications, can follow. */
static inline uint64_t compat_usual_modes(uint32_t api)
{
	return FI_CONTEXT | FI_RX_CQ_DATA |
	       (compat_has_mr_bits(api) ? COMPAT_CONTEXT2 : COMPAT_LOCAL_MR);
}

static inline uint64_t compat_usual_mr_modes(uint32_t api)
{
	return compat_has_mr_bits(api) ? COMPAT_MR_BITS : 0;
}

/* Names an mr_mode flag, which fi_tostr() can do only from 1.5. */
static inline const char *compat_mr_mode_name(uint64_t flag)
{
	static const char *const names[] = {
		"FI_MR_BASIC",	  "FI_MR_SCALABLE",   "FI_MR_LOCAL",
		"FI_MR_RAW",	  "FI_MR_VIRT_ADDR",  "FI_MR_ALLOCATED",
		"FI_MR_PROV_KEY", "FI_MR_MMU_NOTIFY", "FI_MR_RMA_EVENT",
		"FI_MR_ENDPOINT", "FI_MR_HMEM",	      "FI_MR_COLLECTIVE",
	};

	for (size_t i = 0; i < sizeof(names) / sizeof(*names); i++)
		if (flag == UINT64_C(1) << i)
			return names[i];
	return "";
}

/* Whether the buffers of sends and receives need regions too. */
static inline bool compat_registers_local_buffers(const struct fi_info *info)
{
	return (info->mode & COMPAT_LOCAL_MR) ||
	       (info->domain_attr->mr_mode & COMPAT_MR_LOCAL);
}

/* Whether an RMA target is named by its address rather than by an offset. */
static inline bool compat_rma_uses_addresses(const struct fi_info *info)
{
	int mode = (int)info->domain_attr->mr_mode;

	return mode == COMPAT_MR_BASIC || (mode & COMPAT_MR_VIRT_ADDR);
}

/*
 * From 2.0, these providers read FI_OPT_MIN_MULTI_RECV only while they enable
 * an endpoint, and setting it later succeeds to no effect. Others, such as opx,
 * sm2 and shm 1.22, crash if it is set that early.
 */
static inline bool compat_sets_multi_recv_early(const struct fi_info *info)
{
	const char *name = info->fabric_attr->prov_name;

	return fi_version() >= FI_VERSION(2, 0) &&
	       (!strcmp(name, "shm") || !strcmp(name, "efa") ||
		strstr(name, "ofi_rxm"));
}

/* verbs up to 1.6 returns the entry's size on success, not 1. */
static inline bool compat_read_cq_error(struct fid_cq *cq,
					union compat_cq_error *error)
{
	*error = (union compat_cq_error){.room = {0}};
	return fi_cq_readerr(cq, &error->entry, 0) > 0;
}

/* Providers and releases disagree on how fi_cq_sread() says "nothing". */
static inline bool compat_sread_was_empty(ssize_t ret)
{
	return !ret || ret == -FI_EAGAIN || ret == -FI_ETIMEDOUT ||
	       ret == -EINTR || ret == -FI_ECANCELED;
}

#endif
