/* The objects that all endpoints share. */
#ifndef BENCH_FABRIC_H
#define BENCH_FABRIC_H

#include "core/options.h"
#include "fabric/provider.h"
#include "support/json.h"

struct fabric {
	uint32_t api;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq; /* FI_EP_MSG only */
	struct fid_av *av; /* FI_EP_RDM only */
	/* The av's entry for each rank that this one talks to. */
	fi_addr_t addresses[MAX_RANKS];
	size_t deepened_to; /* 0 if the queues are the provider's usual ones */
	bool is_branch;
};

int fabric_open(struct fabric *f, const struct options *o,
		const struct fabric_request *request);
/* Refuses options that an endpoint with this info cannot serve. */
int fabric_check_limits(const struct fi_info *info, const struct options *o);
/* A branch shares the fid_fabric, and has an EQ and a domain of its own. */
int fabric_branch(struct fabric *branch, const struct fabric *f,
		  const struct options *o);
/* On a server, info comes from the connection request. */
int fabric_open_domain(struct fabric *f, struct fi_info *info,
		       size_t addresses);
void fabric_close(struct fabric *f);
void fabric_write_info(const struct fabric *f, struct json *j);

#define close_if_open(object)                                                  \
	do {                                                                   \
		if (object)                                                    \
			fi_close(&(object)->fid);                              \
	} while (0)

#endif
