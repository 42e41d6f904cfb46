#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/socket_pace.h"
#include "support/util.h"

#define MOST_DESCRIPTORS 1024
#define BUFFER_BYTES (4 << 20)

static int tcp_sockets[16];
static unsigned tcp_count;

static int option_of(int fd, int name)
{
	int value = -1;
	socklen_t length = sizeof(value);

	getsockopt(fd, SOL_SOCKET, name, &value, &length);
	return value;
}

/* Only root may pass the limits net.core.rmem_max and wmem_max. */
static bool enlarge(int fd, int name, int name_for_root)
{
	const int bytes = BUFFER_BYTES;

	if (setsockopt(fd, SOL_SOCKET, name_for_root, &bytes, sizeof(bytes)))
		setsockopt(fd, SOL_SOCKET, name, &bytes, sizeof(bytes));
	return option_of(fd, name) >= bytes;
}

static bool enlarge_buffers(int fd)
{
	bool has_room = enlarge(fd, SO_RCVBUF, SO_RCVBUFFORCE);

	return enlarge(fd, SO_SNDBUF, SO_SNDBUFFORCE) && has_room;
}

static bool grants_large_buffers(void)
{
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool grants = enlarge_buffers(fd);

	close(fd);
	return grants;
}

void socket_pace_fix(void)
{
	static const char unpaced[] = "reno";
	const bool grants = grants_large_buffers();

	for (int fd = 0; fd < MOST_DESCRIPTORS; fd++) {
		int domain = option_of(fd, SO_DOMAIN);
		bool is_tcp = option_of(fd, SO_PROTOCOL) == IPPROTO_TCP;

		if (domain != AF_INET && domain != AF_INET6)
			continue;
		/*
		 * TCP sizes its buffers by measured times, which is still
		 * steadier than small fixed ones. For UDP even the usual limit
		 * holds rxd's window, which a sleeping rank would else drop.
		 */
		if (grants || !is_tcp)
			enlarge_buffers(fd);
		if (!is_tcp || option_of(fd, SO_ACCEPTCONN) ||
		    tcp_count == ARRAY_SIZE(tcp_sockets))
			continue;
		setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, unpaced,
			   sizeof(unpaced));
		tcp_sockets[tcp_count++] = fd;
	}
}

void socket_pace_acknowledge(void)
{
	const int on = 1;

	for (unsigned i = 0; i < tcp_count; i++)
		setsockopt(tcp_sockets[i], IPPROTO_TCP, TCP_QUICKACK, &on,
			   sizeof(on));
}
