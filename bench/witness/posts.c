#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <sys/uio.h>

#include "witness/hooks.h"
#include "witness/posts.h"

/* So many messages tell a program's own traffic from an MPI's greetings. */
#define USES_IN_A_TIMING_TRIAL 64

enum length {
	IN_BYTES,      /* argument 2 */
	IN_VECTOR,     /* argument 1 has as many entries as argument 3 says */
	IN_DESCRIPTOR, /* argument 1 begins as a struct fi_msg does */
	IN_ELEMENTS,   /* of an atomic, which is taken to have one word */
};

struct post {
	uint64_t *count;
	enum length length;
	bool injects;
};

static PER_THREAD bool has_posted_receive;

static uint64_t length_of(const struct post *post, const union word *a)
{
	const struct iovec *iov = a[1].pointer;
	size_t count = (size_t)a[3].number;
	uint64_t bytes = 0;

	if (post->length == IN_BYTES)
		return (uint64_t)a[2].number;
	if (post->length == IN_ELEMENTS)
		return sizeof(uint64_t);
	if (post->length == IN_DESCRIPTOR) {
		iov = ((const struct fi_msg *)a[1].pointer)->msg_iov;
		count = ((const struct fi_msg *)a[1].pointer)->iov_count;
	}
	while (count--)
		bytes += iov[count].iov_len;
	return bytes;
}

static void count_size(uint64_t bytes)
{
	int class = bytes ? 64 - __builtin_clzll(bytes) : 0;

	class = class < SIZE_CLASSES ? class : SIZE_CLASSES - 1;
	__atomic_add_fetch(&seen.counts.bytes, bytes, __ATOMIC_RELAXED);
	COUNT(of_class[class]);
	seen.counts.size_of_class[class] = bytes;
}

static long count_post(struct hook *hook, const union word *a)
{
	const struct post *post = hook->call->detail;
	/* The descriptor may be gone once its message has completed. */
	uint64_t bytes = length_of(post, a), messages;
	long ret = hook_call_real(hook, a);

	if (ret || depth_in_libfabric)
		return ret;
	record_traffic();
	count_size(bytes);
	__atomic_add_fetch(post->count, 1, __ATOMIC_RELAXED);
	if (post->injects)
		COUNT(injects);
	if (has_posted_receive)
		COUNT(replies);
	has_posted_receive = false;
	messages = COUNT(messages);
	/* A process that is killed has still shown that it sent. */
	if (messages == 1 || messages == USES_IN_A_TIMING_TRIAL)
		record_save();
	return 0;
}

static long on_post(struct hook *hook, const union word *a)
{
	long ret;

	if (is_counting)
		return count_post(hook, a);
	if (hook->uses >= USES_IN_A_TIMING_TRIAL) {
		hook_remove(hook, a[0].pointer);
		return hook_call_real(hook, a);
	}
	ret = count_post(hook, a);
	hook->uses += !ret;
	return ret;
}

static long on_receive(struct hook *hook, const union word *a)
{
	has_posted_receive |= !depth_in_libfabric;
	return hook_call_real(hook, a);
}

#define POST(table, function, kind, length, injects)                           \
	CALL(fid_ep, table, function, on_post,                                 \
	     &(const struct post){&seen.counts.kind, length, injects})
/* Plain and tagged sends and RMA writes each come in these six forms. */
#define SIX_POSTS(table, verb, kind)                                           \
	POST(table, verb, kind, IN_BYTES, false),                              \
		POST(table, verb##data, kind, IN_BYTES, false),                \
		POST(table, verb##v, kind, IN_VECTOR, false),                  \
		POST(table, verb##msg, kind, IN_DESCRIPTOR, false),            \
		POST(table, inject, kind, IN_BYTES, true),                     \
		POST(table, injectdata, kind, IN_BYTES, true)
#define THREE_ATOMICS(verb)                                                    \
	POST(atomic, verb, atomic, IN_ELEMENTS, false),                        \
		POST(atomic, verb##v, atomic, IN_ELEMENTS, false),             \
		POST(atomic, verb##msg, atomic, IN_ELEMENTS, false)
#define THREE_RECEIVES(table)                                                  \
	CALL(fid_ep, table, recv, on_receive, NULL),                           \
		CALL(fid_ep, table, recvv, on_receive, NULL),                  \
		CALL(fid_ep, table, recvmsg, on_receive, NULL)

static const struct call posts[] = {
	SIX_POSTS(msg, send, send),
	SIX_POSTS(tagged, send, tagged),
	SIX_POSTS(rma, write, write),
	POST(rma, read, read, IN_BYTES, false),
	POST(rma, readv, read, IN_VECTOR, false),
	POST(rma, readmsg, read, IN_DESCRIPTOR, false),
	THREE_ATOMICS(write),
	THREE_ATOMICS(readwrite),
	THREE_ATOMICS(compwrite),
	POST(atomic, inject, atomic, IN_ELEMENTS, true),
};

static const struct call receives[] = {THREE_RECEIVES(msg),
				       THREE_RECEIVES(tagged)};

void posts_watch(struct fid_ep *ep)
{
	HOOKS_INSTALL(ep, posts);
	if (is_counting)
		HOOKS_INSTALL(ep, receives);
}
