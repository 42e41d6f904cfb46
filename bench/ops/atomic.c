/* Atomic sums of 64-bit words: fi_atomic() and fi_fetch_atomic(). */
#include "ops/post.h"
#include "ops/send.h"

#define WORD_SIZE sizeof(uint64_t)

static ssize_t add_one(struct endpoint *e, void *buffer, size_t length,
		       struct operation *op)
{
	return fi_atomic(e->ep, buffer, length / WORD_SIZE, e->memory.desc,
			 e->peer, e->target.rx, e->target.key, FI_UINT64,
			 FI_SUM, op);
}

static ssize_t fetch_and_add_one(struct endpoint *e, void *buffer,
				 size_t length, struct operation *op)
{
	return fi_fetch_atomic(e->ep, buffer, length / WORD_SIZE,
			       e->memory.desc, e->memory.rx, e->memory.desc,
			       e->peer, e->target.rx, e->target.key, FI_UINT64,
			       FI_SUM, op);
}

static int add_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, add_one, count);
}

static int fetch_and_add_payloads(struct endpoint *e, unsigned count)
{
	return post_signalled(e, fetch_and_add_one, count);
}

static int check_words(const struct endpoint *e, int ret, size_t most_words)
{
	if (ret)
		return unsupported(ret, "a 64-bit atomic sum");
	if (!e->size || e->size % WORD_SIZE || e->size / WORD_SIZE > most_words)
		return unsupported(0,
				   "an atomic takes 8 to %zu bytes here, in "
				   "steps of 8",
				   most_words * WORD_SIZE);
	return 0;
}

static int check_add(const struct endpoint *e, const struct fi_info *info)
{
	size_t most = 0;
	int ret = fi_atomicvalid(e->ep, FI_UINT64, FI_SUM, &most);

	(void)info;
	return check_words(e, ret, most);
}

static int check_fetch(const struct endpoint *e, const struct fi_info *info)
{
	size_t most = 0;
	int ret = fi_fetch_atomicvalid(e->ep, FI_UINT64, FI_SUM, &most);

	(void)info;
	return check_words(e, ret, most);
}

const struct transfer_ops transfer_add = {
	.caps = FI_MSG | FI_ATOMIC,
	.landing = LANDS_AT_TARGET,
	.accumulates = true,
	.check = check_add,
	.plain = {add_payloads, send_ctrl_msg, send_receives},
};

const struct transfer_ops transfer_fetch_and_add = {
	.caps = FI_MSG | FI_ATOMIC,
	.landing = LANDS_AT_TARGET,
	.accumulates = true,
	.fetches = true,
	.check = check_fetch,
	.plain = {fetch_and_add_payloads, send_ctrl_msg, send_receives},
};
