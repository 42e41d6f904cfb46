#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/control.h"
#include "core/outcome.h"

#define MAX_CALLERS 16
#define CONNECT_PATIENCE_NS (3 * NS_PER_S)
#define CONNECT_RETRY_NS (20 * NS_PER_MS)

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
	fprintf(stderr, "listening on %s:%s\n", host, port);
	return fd;
}

static void pad_token(char padded[CONTROL_TOKEN_SIZE], const char *token)
{
	memset(padded, 0, CONTROL_TOKEN_SIZE);
	memcpy(padded, token, strnlen(token, CONTROL_TOKEN_SIZE));
}

static bool presents_token(int fd, const char *token)
{
	char expected[CONTROL_TOKEN_SIZE], given[CONTROL_TOKEN_SIZE];
	int difference = 0;

	if (recv(fd, given, sizeof(given), MSG_DONTWAIT) != sizeof(given))
		return false;
	pad_token(expected, token);
	for (size_t i = 0; i < sizeof(given); i++)
		difference |= given[i] ^ expected[i];
	return !difference;
}

static void hang_up(struct pollfd *caller)
{
	if (caller->fd >= 0)
		close(caller->fd);
	caller->fd = -1;
}

/* Callers are heard side by side, so a silent one cannot hold up the peer. */
static int admit_peer(int listener, const char *token)
{
	struct pollfd fds[MAX_CALLERS + 1];
	unsigned arrivals = 0;
	int peer = -1;

	for (int i = 0; i < MAX_CALLERS; i++)
		fds[i] = (struct pollfd){.fd = -1, .events = POLLIN};
	fds[MAX_CALLERS] = (struct pollfd){.fd = listener, .events = POLLIN};
	while (peer < 0) {
		if (poll(fds, ARRAY_SIZE(fds), -1) < 0)
			continue;
		for (int i = 0; i < MAX_CALLERS && peer < 0; i++) {
			if (!fds[i].revents)
				continue;
			if (presents_token(fds[i].fd, token))
				peer = dup(fds[i].fd);
			hang_up(&fds[i]);
		}
		if (fds[MAX_CALLERS].revents) {
			struct pollfd *oldest = &fds[arrivals++ % MAX_CALLERS];

			hang_up(oldest);
			oldest->fd = accept(listener, NULL, NULL);
		}
	}
	for (int i = 0; i < MAX_CALLERS; i++)
		hang_up(&fds[i]);
	return peer;
}

int control_accept(struct control *c, const char *where, const char *token)
{
	int listener = open_listener(where);

	if (listener < 0)
		return -1;
	c->fd = admit_peer(listener, token);
	close(listener);
	set_option(c->fd, IPPROTO_TCP, TCP_NODELAY, 1);
	return 0;
}

static int try_connect(struct control *c, const struct addrinfo *to)
{
	int ret;

	c->fd = socket(to->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (!connect(c->fd, to->ai_addr, to->ai_addrlen))
		return 0;
	ret = -errno;
	control_close(c);
	return ret;
}

int control_connect(struct control *c, const char *where, const char *token)
{
	uint64_t deadline = now_ns() + CONNECT_PATIENCE_NS;
	char padded[CONTROL_TOKEN_SIZE];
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
	set_option(c->fd, IPPROTO_TCP, TCP_NODELAY, 1);
	pad_token(padded, token);
	return control_send(c, padded, sizeof(padded));
}

void control_close(struct control *c)
{
	if (c->fd >= 0)
		close(c->fd);
	c->fd = -1;
}

static int peer_left(void)
{
	return fail_as(FAILURE_PEER_LEFT, 0,
		       "the peer closed the control socket");
}

int control_send(struct control *c, const void *data, size_t size)
{
	if (send(c->fd, data, size, MSG_NOSIGNAL) != (ssize_t)size)
		return peer_left();
	return 0;
}

int control_recv(struct control *c, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = recv(c->fd, (char *)data + done, size - done, 0);

		if (got > 0)
			done += (size_t)got;
		else if (!got || errno != EINTR)
			return peer_left();
	}
	return 0;
}

int control_swap(struct control *c, const void *mine, void *theirs, size_t size)
{
	return control_send(c, mine, size) ? -1 : control_recv(c, theirs, size);
}

bool control_has_input(struct control *c, int timeout_ms)
{
	struct pollfd fd = {.fd = c->fd, .events = POLLIN};

	return poll(&fd, 1, timeout_ms) > 0;
}

int control_local_host(struct control *c, char *host, size_t size)
{
	char port[NI_MAXSERV];

	return name_of(c->fd, host, size, port);
}
