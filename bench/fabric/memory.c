#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/memory.h"
#include "outcome.h"

enum {
	TRAFFIC_KEY = 1,
	SPARE_KEY,
};

static int register_buffer(const struct memory *m, const struct fabric *f,
			   void *buffer, size_t size, uint64_t key,
			   struct fid_mr **mr)
{
	int ret = fi_mr_reg(f->domain, buffer, size, m->access, 0, key, 0, mr,
			    NULL);

	if (ret == -FI_ENOMEM)
		return fail(ret,
			    "fi_mr_reg of %zu bytes (is `ulimit -l` too low?)",
			    size);
	return ret ? fail(ret, "fi_mr_reg") : 0;
}

int memory_open(struct memory *m, const struct fabric *f, size_t size,
		uint64_t caps)
{
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	size_t stride = (size + page - 1) / page * page;

	m->tx = aligned_alloc(page, 3 * stride);
	if (!m->tx)
		return fail(-FI_ENOMEM, "buffers of %zu bytes", size);
	m->rx = m->tx + stride;
	m->spare = m->rx + stride;
	/* Fault the pages in now rather than in the window. */
	memset(m->tx, 1, 3 * stride);
	m->access = FI_SEND | FI_RECV;
	if (caps & FI_RMA)
		m->access |=
			FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	if (register_buffer(m, f, m->tx, 2 * stride, TRAFFIC_KEY, &m->mr))
		return -1;
	m->desc = fi_mr_desc(m->mr);
	return 0;
}

void memory_close(struct memory *m)
{
	close_if_open(m->mr);
	free(m->tx);
}

struct rma_target memory_target(const struct memory *m, const struct fabric *f)
{
	uint64_t base =
		compat_rma_uses_addresses(f->info) ? (uintptr_t)m->tx : 0;

	return (struct rma_target){base, base + (uint64_t)(m->rx - m->tx),
				   fi_mr_key(m->mr)};
}

int memory_cycle_spare(const struct memory *m, const struct fabric *f,
		       size_t size)
{
	struct fid_mr *mr;
	int ret;

	if (register_buffer(m, f, m->spare, size, SPARE_KEY, &mr))
		return -1;
	ret = fi_close(&mr->fid);
	return ret ? fail(ret, "closing a memory region") : 0;
}
