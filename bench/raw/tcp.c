/*
 * One non-blocking socket. A message is its length and then its bytes, and
 * takes one sendmsg(); small ones arrive many to a recv(), through a stage.
 */
#include <endian.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "raw/transport.h"
#include "support/outcome.h"

#define HEADER_SIZE sizeof(struct header)
#define STAGE_SIZE 16384

/* The header is padded: the kernel copies a misaligned payload half as fast. */
struct header {
	uint64_t length, padding;
};

static struct {
	struct ring sends, receives;
	size_t written; /* of the first send, with its header */
	bool has_header;
	size_t length, got; /* of the message that is arriving */
	size_t stage_start, stage_end;
	unsigned char stage[STAGE_SIZE];
} tcp;

static int error_unless_busy(void)
{
	return errno == EAGAIN || errno == EINTR ? 0 : -errno;
}

static int flush_sends(struct raw *r)
{
	while (ring_count(&tcp.sends)) {
		const struct raw_request *next = ring_first(&tcp.sends);
		struct header header = {htole64(next->length), 0};
		size_t of_header = min_u64(tcp.written, HEADER_SIZE);
		size_t of_payload = tcp.written - of_header;
		struct iovec parts[] = {
			{(char *)&header + of_header, HEADER_SIZE - of_header},
			{next->buffer + of_payload, next->length - of_payload},
		};
		struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
		ssize_t sent =
			sendmsg(r->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);

		if (sent < 0)
			return error_unless_busy();
		tcp.written += (size_t)sent;
		if (tcp.written < HEADER_SIZE + next->length)
			return 0;
		if (next->context)
			ring_push(&r->completions, *next);
		tcp.written = 0;
		tcp.sends.head++;
	}
	return 0;
}

static int tcp_send(struct raw *r, struct raw_request request)
{
	if (ring_count(&tcp.sends) > tcp.sends.mask)
		return -FI_EAGAIN;
	ring_push(&tcp.sends, request);
	/* If other sends are queued, the socket is known to be full. */
	return ring_count(&tcp.sends) == 1 ? flush_sends(r) : 0;
}

static int tcp_receive(struct raw *r, struct raw_request request)
{
	(void)r;
	ring_push(&tcp.receives, request);
	return 0;
}

static bool take_header(void)
{
	struct header header;

	if (tcp.stage_end - tcp.stage_start < HEADER_SIZE)
		return false;
	memcpy(&header, tcp.stage + tcp.stage_start, HEADER_SIZE);
	tcp.stage_start += HEADER_SIZE;
	tcp.length = le64toh(header.length);
	tcp.got = 0;
	return tcp.has_header = true;
}

static int deliver_staged(struct raw *r)
{
	while (ring_count(&tcp.receives) && (tcp.has_header || take_header())) {
		struct raw_request *to = ring_first(&tcp.receives);
		size_t part = min_u64(tcp.length - tcp.got,
				      tcp.stage_end - tcp.stage_start);

		if (tcp.length > to->length)
			return -FI_EMSGSIZE;
		memcpy(to->buffer + tcp.got, tcp.stage + tcp.stage_start, part);
		tcp.stage_start += part;
		tcp.got += part;
		if (tcp.got < tcp.length)
			break;
		to->length = tcp.length;
		ring_push(&r->completions, *to);
		tcp.receives.head++;
		tcp.has_header = false;
	}
	return 0;
}

/* The rest of a payload goes straight to its buffer, and more to the stage. */
static int read_socket(struct raw *r)
{
	size_t left = tcp.stage_end - tcp.stage_start;
	size_t direct = tcp.has_header ? tcp.length - tcp.got : 0;
	struct iovec parts[] = {
		{ring_first(&tcp.receives)->buffer + (direct ? tcp.got : 0),
		 direct},
		{tcp.stage + left, STAGE_SIZE - left},
	};
	struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
	ssize_t got;

	memmove(tcp.stage, tcp.stage + tcp.stage_start, left);
	tcp.stage_start = 0;
	tcp.stage_end = left;
	got = direct ? recvmsg(r->fd, &message, MSG_DONTWAIT)
		     : recv(r->fd, parts[1].iov_base, parts[1].iov_len,
			    MSG_DONTWAIT);
	if (got < 0)
		return error_unless_busy();
	if (!got)
		return -FI_ECONNRESET;
	direct = min_u64(direct, (size_t)got);
	tcp.got += direct;
	tcp.stage_end += (size_t)got - direct;
	return deliver_staged(r);
}

static short awaited_events(void)
{
	return ring_count(&tcp.sends) ? POLLIN | POLLOUT : POLLIN;
}

/*
 * A failing recv() or send() takes the socket's lock, and spinning on that
 * slows a bulk transfer; poll() does not. For small messages it would only
 * add a syscall.
 */
static short ready_events(const struct raw *r)
{
	struct pollfd fd = {.fd = r->fd, .events = awaited_events()};

	if (fd.events == POLLIN && r->session->endpoint.size <= STAGE_SIZE)
		return POLLIN;
	poll(&fd, 1, 0);
	return fd.revents;
}

static int tcp_progress(struct raw *r)
{
	int ret = deliver_staged(r);
	short ready;

	if (ret || ring_count(&r->completions))
		return ret;
	ready = ready_events(r);
	if (ready & POLLOUT)
		ret = flush_sends(r);
	if (!ret && (ready & ~POLLOUT) && ring_count(&tcp.receives))
		ret = read_socket(r);
	return ret;
}

static int tcp_arm(struct raw *r)
{
	r->events = awaited_events();
	return deliver_staged(r);
}

static int accept_client(struct raw *r, int listener)
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);

	if (listen(listener, 1) ||
	    getsockname(listener, (struct sockaddr *)&address, &length))
		return fail(-errno, "cannot listen on %s", r->source);
	if (raw_swap_address(r, &address))
		return -1;
	r->fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	close(listener);
	return r->fd < 0 ? fail(-errno, "accept") : 0;
}

static int call_server(struct raw *r, int fd)
{
	struct sockaddr_storage address;
	uint64_t start;

	r->fd = fd;
	if (raw_swap_address(r, &address))
		return -1;
	start = now_ns();
	if (connect(fd, (struct sockaddr *)&address, sizeof(address)))
		return fail_as(FAILURE_CONNECTION, -errno,
			       "the connection failed");
	r->session->connection.connect_ns = now_ns() - start;
	return 0;
}

static int tcp_connect(struct raw *r)
{
	size_t depth = r->session->plan.depth;
	struct sockaddr_storage own = {0};
	int fd, on = 1;

	if (ring_open(&tcp.sends, depth) || ring_open(&tcp.receives, depth) ||
	    raw_resolve_source(r, &own) || raw_open_endpoint(r))
		return -1;
	fd = socket(own.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&own, sizeof(own)))
		return fail(-errno, "cannot use the address %s", r->source);
	if (is_server(r->session->options) ? accept_client(r, fd)
					   : call_server(r, fd))
		return -1;
	r->events = POLLIN;
	return setsockopt(r->fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on))
		       ? fail(-errno, "TCP_NODELAY")
		       : 0;
}

static void tcp_close(struct raw *r)
{
	if (r->fd >= 0)
		close(r->fd);
	free(tcp.sends.entries);
	free(tcp.receives.entries);
}

const struct transport_ops transport_tcp = {
	.name = "plain TCP",
	.connect = tcp_connect,
	.close = tcp_close,
	.send = tcp_send,
	.receive = tcp_receive,
	.progress = tcp_progress,
	.arm = tcp_arm,
};
