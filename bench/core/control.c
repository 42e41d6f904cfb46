#include <endian.h>
#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/control.h"
#include "core/protocol.h"
#include "support/outcome.h"

/* There is room for every client, and for a few strangers. */
#define MAX_CALLERS (MAX_RANKS + 16)
#define CONNECT_TIMEOUT_NS (3 * NS_PER_S)
#define CONNECT_RETRY_NS (20 * NS_PER_MS)

struct header {
	uint32_t type, size;
};

struct hello {
	char token[CONTROL_TOKEN_SIZE];
	uint32_t rank;
};

static int resolve(const char *where, struct addrinfo **found)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
	const char *colon = strrchr(where, ':');
	bool bracketed = where[0] == '[';
	char host[NI_MAXHOST];
	int ret;

	if (!colon || colon - where <= (bracketed ? 2 : 0))
		return bad_usage("\"%s\" is not HOST:PORT", where);
	snprintf(host, sizeof(host), "%.*s",
		 (int)(colon - where) - (bracketed ? 2 : 0), where + bracketed);
	ret = getaddrinfo(host, colon + 1, &hints, found);
	if (ret)
		return fail(0, "cannot resolve %s: %s", where,
			    gai_strerror(ret));
	return 0;
}

static int name_of(int fd, char *host, size_t host_size, char port[NI_MAXSERV])
{
	struct sockaddr_storage address;
	socklen_t length = sizeof(address);

	if (getsockname(fd, (struct sockaddr *)&address, &length) ||
	    getnameinfo((struct sockaddr *)&address, length, host,
			(socklen_t)host_size, port, NI_MAXSERV,
			NI_NUMERICHOST | NI_NUMERICSERV))
		return fail(-errno, "cannot name the control socket");
	return 0;
}

static void set_option(int fd, int level, int name, int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_listener(const char *where)
{
	char host[NI_MAXHOST], port[NI_MAXSERV];
	struct addrinfo *found;
	int fd, ret;

	if (resolve(where, &found))
		return -1;
	fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
	if (bind(fd, found->ai_addr, found->ai_addrlen) ||
	    listen(fd, MAX_CALLERS))
		ret = fail(-errno, "cannot listen on %s", where);
	else
		ret = name_of(fd, host, sizeof(host), port);
	freeaddrinfo(found);
	if (ret) {
		close(fd);
		return ret;
	}
	protocol_say_listening(host, (unsigned)strtoul(port, NULL, 10));
	return fd;
}

static void pad_token(char padded[CONTROL_TOKEN_SIZE], const char *token)
{
	memset(padded, 0, CONTROL_TOKEN_SIZE);
	memcpy(padded, token, strnlen(token, CONTROL_TOKEN_SIZE));
}

/* Returns the rank that a caller with the right token claims, or else 0. */
static unsigned read_hello(int fd, const char *token)
{
	char expected[CONTROL_TOKEN_SIZE];
	struct {
		struct header header;
		struct hello body;
	} given;
	int difference = 0;

	if (recv(fd, &given, sizeof(given), MSG_DONTWAIT) != sizeof(given) ||
	    le32toh(given.header.type) != CONTROL_HELLO)
		return 0;
	pad_token(expected, token);
	for (size_t i = 0; i < sizeof(expected); i++)
		difference |= given.body.token[i] ^ expected[i];
	return difference ? 0 : le32toh(given.body.rank);
}

static void hang_up(struct pollfd *caller)
{
	if (caller->fd >= 0)
		close(caller->fd);
	caller->fd = -1;
}

/* Returns 1 if the caller became a client, 0 for a stranger, or -1. */
static int hear_caller(struct control *c, struct pollfd *caller,
		       const char *token)
{
	unsigned rank = read_hello(caller->fd, token);

	if (!rank) {
		hang_up(caller);
		return 0;
	}
	if (rank >= c->ranks)
		return fail(
			0,
			"a client has rank %u, and this trial has %u ranks; "
			"give all the same options",
			rank, c->ranks);
	if (c->fds[rank] >= 0)
		return fail(
			0, "two clients have rank %u; give each its own --rank",
			rank);
	c->fds[rank] = caller->fd;
	caller->fd = -1;
	set_option(c->fds[rank], IPPROTO_TCP, TCP_NODELAY, 1);
	return 1;
}

/* Callers are heard side by side, so a silent one cannot hold up a client. */
static int admit_clients(struct control *c, int listener, const char *token)
{
	struct pollfd fds[MAX_CALLERS + 1];
	unsigned arrivals = 0, missing = c->ranks - 1;
	int ret = 0;

	for (int i = 0; i < MAX_CALLERS; i++)
		fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
	fds[MAX_CALLERS] = (struct pollfd){.fd = listener, .events = POLLIN};
	while (missing && ret >= 0) {
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		for (int i = 0; i < MAX_CALLERS && missing && ret >= 0; i++) {
			ret = fds[i].revents ? hear_caller(c, &fds[i], token)
					     : 0;
			missing -= ret > 0;
		}
		if (fds[MAX_CALLERS].revents) {
			struct pollfd *oldest = &fds[arrivals++ % MAX_CALLERS];

			hang_up(oldest);
			oldest->fd =
				accept4(listener, NULL, NULL, SOCK_CLOEXEC);
		}
	}
	for (int i = 0; i < MAX_CALLERS; i++)
		hang_up(&fds[i]);
	return ret < 0 ? -1 : 0;
}

void control_init(struct control *c, unsigned rank, unsigned ranks)
{
	c->rank = rank;
	c->ranks = ranks;
	for (int i = 0; i < MAX_RANKS; i++)
		c->fds[i] = -1;
}

int control_accept(struct control *c, const char *where, const char *token)
{
	int listener = open_listener(where), ret;

	if (listener < 0)
		return -1;
	ret = admit_clients(c, listener, token);
	close(listener);
	return ret;
}

static int try_connect(struct control *c, const struct addrinfo *to)
{
	int ret;

	c->fds[SERVER_RANK] =
		socket(to->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (!connect(c->fds[SERVER_RANK], to->ai_addr, to->ai_addrlen))
		return 0;
	ret = -errno;
	control_close(c);
	return ret;
}

int control_connect(struct control *c, const char *where, const char *token)
{
	uint64_t deadline = now_ns() + CONNECT_TIMEOUT_NS;
	struct hello hello = {.rank = htole32(c->rank)};
	struct addrinfo *found;
	int ret;

	if (resolve(where, &found))
		return -1;
	/* A server started at the same moment may not be listening yet. */
	while ((ret = try_connect(c, found)) == -ECONNREFUSED &&
	       now_ns() < deadline)
		sleep_until_ns(now_ns() + CONNECT_RETRY_NS);
	freeaddrinfo(found);
	if (ret)
		return fail_as(FAILURE_CONNECTION, ret,
			       "cannot reach the control socket at %s", where);
	set_option(c->fds[SERVER_RANK], IPPROTO_TCP, TCP_NODELAY, 1);
	pad_token(hello.token, token);
	return control_send(c, SERVER_RANK, CONTROL_HELLO, &hello,
			    sizeof(hello));
}

void control_close(struct control *c)
{
	for (unsigned rank = 0; rank < c->ranks; rank++) {
		if (c->fds[rank] >= 0)
			close(c->fds[rank]);
		c->fds[rank] = -1;
	}
}

static int peer_left(const struct control *c, unsigned rank)
{
	if (c->ranks > 2)
		return fail_as(FAILURE_PEER_LEFT, 0,
			       "rank %u closed the control socket", rank);
	return fail_as(FAILURE_PEER_LEFT, 0,
		       "the peer closed the control socket");
}

static bool send_all(int fd, const char *data, size_t size, int flags)
{
	for (size_t done = 0; done < size;) {
		ssize_t sent = send(fd, data + done, size - done,
				    flags | MSG_NOSIGNAL);

		if (sent > 0)
			done += (size_t)sent;
		else if (errno != EINTR)
			return false;
	}
	return true;
}

static bool recv_all(int fd, char *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(fd, data + done, size - done, 0);

		if (got > 0)
			done += (size_t)got;
		else if (!got || errno != EINTR)
			return false;
	}
	return true;
}

int control_send(struct control *c, unsigned to, enum control_type type,
		 const void *body, size_t size)
{
	struct header header = {htole32(type), htole32((uint32_t)size)};

	/* MSG_MORE keeps the header and the body in one packet. */
	if (!send_all(c->fds[to], (const char *)&header, sizeof(header),
		      size ? MSG_MORE : 0) ||
	    !send_all(c->fds[to], body, size, 0))
		return peer_left(c, to);
	return 0;
}

int control_recv(struct control *c, unsigned from, enum control_type type,
		 void *body, size_t size)
{
	struct header header;

	if (!recv_all(c->fds[from], (char *)&header, sizeof(header)))
		return peer_left(c, from);
	if (le32toh(header.type) != type || le32toh(header.size) != size)
		return fail(0,
			    "rank %u sent a control message of type %u with %u "
			    "bytes, where type %d with %zu was due; build all "
			    "ranks from one fabdiff",
			    from, le32toh(header.type), le32toh(header.size),
			    type, size);
	return recv_all(c->fds[from], body, size) ? 0 : peer_left(c, from);
}

static int await_input(struct control *c, unsigned from,
		       const struct control_idle *idle)
{
	struct pollfd fd = {.fd = c->fds[from], .events = POLLIN};

	for (uint64_t end = now_ns() + c->spin_ns; now_ns() < end;)
		if (poll(&fd, 1, 0) > 0)
			return 0;
	while (idle && poll(&fd, 1, idle->never_sleeps ? 0 : 1) <= 0)
		if (idle->run(idle->context))
			return -1;
	return 0;
}

static int gather_as_server(struct control *c, enum control_type type,
			    char *all, size_t item_size,
			    const struct control_idle *idle)
{
	for (unsigned rank = FIRST_CLIENT_RANK; rank < c->ranks; rank++)
		if (await_input(c, rank, idle) ||
		    control_recv(c, rank, type, all + rank * item_size,
				 item_size))
			return -1;
	for (unsigned rank = FIRST_CLIENT_RANK; rank < c->ranks; rank++)
		if (control_send(c, rank, type, all, c->ranks * item_size))
			return -1;
	return 0;
}

int control_all_gather(struct control *c, enum control_type type, void *all,
		       size_t item_size, const struct control_idle *idle)
{
	if (c->rank == SERVER_RANK)
		return gather_as_server(c, type, all, item_size, idle);
	if (control_send(c, SERVER_RANK, type,
			 (char *)all + c->rank * item_size, item_size) ||
	    await_input(c, SERVER_RANK, idle))
		return -1;
	return control_recv(c, SERVER_RANK, type, all, c->ranks * item_size);
}

int control_barrier(struct control *c, const struct control_idle *idle)
{
	char nothing;

	return control_all_gather(c, CONTROL_BARRIER, &nothing, 0, idle);
}

int control_check_peers(struct control *c)
{
	for (unsigned rank = 0; rank < c->ranks; rank++) {
		struct pollfd fd = {.fd = c->fds[rank], .events = POLLRDHUP};

		if (fd.fd >= 0 && poll(&fd, 1, 0) > 0)
			return peer_left(c, rank);
	}
	return 0;
}

int control_local_host(struct control *c, char *host, size_t size)
{
	char port[NI_MAXSERV];

	return name_of(c->fds[control_peer(c)], host, size, port);
}
