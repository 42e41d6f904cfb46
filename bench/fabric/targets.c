#include <endian.h>

#include "fabric/targets.h"
#include "support/outcome.h"

/* The numbers are little-endian on the wire. */
struct raw_key {
	uint64_t base, size;
	uint8_t bytes[1008];
};

static struct rma_target with_bytes_swapped(struct rma_target target)
{
	return (struct rma_target){htole64(target.tx), htole64(target.rx),
				   htole64(target.key)};
}

int targets_swap_plain(struct endpoint *e, struct control *control,
		       struct rma_target own)
{
	struct rma_target all[MAX_RANKS];

	all[control->rank] = with_bytes_swapped(own);
	if (control_all_gather(control, CONTROL_RMA_TARGET, all, sizeof(own),
			       NULL))
		return -1;
	e->target = with_bytes_swapped(all[control_peer(control)]);
	return 0;
}

static int read_raw_key(struct fid_mr *mr, struct raw_key *key)
{
	size_t size = sizeof(key->bytes);
	uint64_t base = 0;
	int ret = fi_mr_raw_attr(mr, &base, key->bytes, &size, 0);

	key->base = htole64(base);
	key->size = htole64(size);
	if (ret == -FI_ETOOSMALL)
		return unsupported(0,
				   "the provider's keys have %zu bytes, and "
				   "the limit is %zu",
				   size, sizeof(key->bytes));
	return ret ? fail(ret, "fi_mr_raw_attr") : 0;
}

static int swap_raw_keys(struct endpoint *e, const struct fabric *f,
			 struct control *control)
{
	static struct raw_key all[MAX_RANKS];
	struct raw_key *peers = &all[control_peer(control)];
	int ret;

	if (read_raw_key(e->memory.mr, &all[control->rank]) ||
	    control_all_gather(control, CONTROL_RMA_TARGET, all, sizeof(*all),
			       NULL))
		return -1;
	ret = fi_mr_map_raw(f->domain, le64toh(peers->base), peers->bytes,
			    min_u64(le64toh(peers->size), sizeof(peers->bytes)),
			    &e->target.key, 0);
	if (ret)
		return fail(ret, "fi_mr_map_raw");
	e->key_mapped_in = f->domain;
	return 0;
}

int targets_swap(struct endpoint *e, const struct fabric *f,
		 struct control *control)
{
	if (targets_swap_plain(e, control, memory_target(&e->memory, f)))
		return -1;
	if ((f->info->domain_attr->mr_mode & COMPAT_MR_RAW) &&
	    (e->memory.access & FI_REMOTE_WRITE))
		return swap_raw_keys(e, f, control);
	return 0;
}
