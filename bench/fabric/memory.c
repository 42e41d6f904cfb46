#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "fabric/memory.h"
#include "support/outcome.h"

/* Slots are locked in memory, and the usual limit on that is 8 MiB. */
#define MOST_SLOT_BYTES (4 << 20)
#define CACHE_LINE 64

enum {
	TRAFFIC_KEY = 1,
	FURTHER_KEY,
	FIRST_CHILD_KEY,
};

static int register_by_attributes(const struct memory *m,
				  const struct fabric *f, struct iovec iov,
				  uint64_t key, struct fid_mr **mr)
{
	union compat_mr_attr u = {{0}};

	u.attr.mr_iov = &iov;
	u.attr.iov_count = 1;
	u.attr.access = m->access;
	u.attr.requested_key = key;
	return fi_mr_regattr(f->domain, &u.attr, 0, mr);
}

static int register_buffer(const struct memory *m, const struct fabric *f,
			   void *buffer, size_t size, uint64_t key,
			   struct fid_mr **mr)
{
	int ret = fi_mr_reg(f->domain, buffer, size, m->access, 0, key, 0, mr,
			    NULL);

	/* lnx has only fi_mr_regattr(), and some old providers lack that. */
	if (ret == -FI_ENOSYS)
		ret = register_by_attributes(m, f, (struct iovec){buffer, size},
					     key, mr);
	if (ret == -FI_ENOMEM)
		return fail(ret,
			    "fi_mr_reg of %zu bytes (is `ulimit -l` too low?)",
			    size);
	return ret ? fail(ret, "fi_mr_reg") : 0;
}

static size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) / unit * unit;
}

int memory_open(struct memory *m, const struct fabric *f,
		const struct memory_request *request)
{
	const size_t page = (size_t)sysconf(_SC_PAGESIZE);
	/* With empty payloads, a control message still needs room to land. */
	const size_t size = max_u64(1, request->size);
	size_t row, slot_bytes, registered;

	m->buffers = request->buffers;
	m->stride = round_up(size, page);
	row = m->buffers * m->stride;
	if (row > MAX_BYTES)
		return unsupported(0, "--buffers times --size, in whole pages, "
				      "may be at most 1 GiB");
	m->slot_size = round_up(size, CACHE_LINE);
	slot_bytes = round_up(request->receives * m->slot_size, page);
	if (!request->wants_slots || m->buffers > 1 ||
	    slot_bytes > MOST_SLOT_BYTES)
		slot_bytes = 0;
	registered = 2 * row + slot_bytes +
		     round_up((CTRL_TYPES + request->receives) * CTRL_SLOT_SIZE,
			      page);
	m->tx = aligned_alloc(page, registered + row);
	if (!m->tx)
		return fail(-FI_ENOMEM, "buffers of %zu bytes", size);
	m->rx = m->tx + row;
	m->slots = slot_bytes ? m->rx + row : NULL;
	m->ctrl = m->rx + row + slot_bytes;
	m->spare = m->tx + registered;
	/* Fault the pages in now rather than in the window. */
	memset(m->tx, 0xff, registered + row);
	for (int type = 0; type < CTRL_TYPES; type++)
		*memory_ctrl_msg(m, (enum ctrl_type)type) = (unsigned char)type;
	m->access = FI_SEND | FI_RECV;
	if (request->is_target)
		m->access |=
			FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE;
	if (register_buffer(m, f, m->tx, registered, TRAFFIC_KEY, &m->mr))
		return -1;
	m->desc = fi_mr_desc(m->mr);
	return 0;
}

static int bind_region(struct fid_mr *mr, struct fid_ep *ep)
{
	int ret = fi_mr_bind(mr, &ep->fid, 0);

	if (ret)
		return fail(ret, "fi_mr_bind");
	ret = fi_mr_enable(mr);
	return ret ? fail(ret, "fi_mr_enable") : 0;
}

int memory_bind(struct memory *m, const struct fabric *f, struct fid_ep *ep)
{
	static uint64_t next_key = FIRST_CHILD_KEY;

	if (!(f->info->domain_attr->mr_mode & COMPAT_MR_ENDPOINT))
		return 0;
	/* A region has one endpoint, so a child registers the buffers anew. */
	if (m->bound_to &&
	    register_buffer(m, f, m->tx, (size_t)(m->spare - m->tx), next_key++,
			    &m->mr))
		return -1;
	m->bound_to = ep;
	if (bind_region(m->mr, ep))
		return -1;
	m->desc = fi_mr_desc(m->mr);
	return 0;
}

void memory_unbind(struct memory *m, const struct fid_ep *ep)
{
	if (!ep || m->bound_to != ep)
		return;
	close_if_open(m->mr);
	m->mr = NULL;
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

int memory_check_payload(const struct memory *m, const unsigned char *payload,
			 size_t size)
{
	size_t offset = 0;

	if (!memcmp(payload, m->spare, size))
		return 0;
	while (offset + 1 < size && payload[offset] == m->spare[offset])
		offset++;
	return fail_as(FAILURE_CORRUPT_PAYLOAD, 0,
		       "a payload arrived corrupted at byte %zu of %zu", offset,
		       size);
}

int memory_register_as(const struct memory *m, const struct fabric *f,
		       struct iovec iov, uint64_t key, struct fid_mr **mr)
{
	if (register_buffer(m, f, iov.iov_base, iov.iov_len, key, mr))
		return -1;
	return m->bound_to ? bind_region(*mr, m->bound_to) : 0;
}

int memory_register(const struct memory *m, const struct fabric *f,
		    void *buffer, size_t size, struct fid_mr **mr)
{
	return memory_register_as(m, f, (struct iovec){buffer, size},
				  FURTHER_KEY, mr);
}
