#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/protocol.h"
#include "core/rota.h"
#include "support/outcome.h"

#define SEPARATORS " \r\n"

/* With no name, the kernel picks an abstract one: "Autobind" in unix(7). */
static int open_socket(struct rota *r, char name[ROTA_NAME_SIZE])
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = sizeof(address);

	r->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (r->fd < 0 ||
	    bind(r->fd, (struct sockaddr *)&address, sizeof(sa_family_t)) ||
	    getsockname(r->fd, (struct sockaddr *)&address, &length))
		return fail(-errno, "opening the socket for turns");
	snprintf(name, ROTA_NAME_SIZE, "%.*s", ROTA_NAME_SIZE - 1,
		 address.sun_path + 1);
	return 0;
}

static int send_baton(const struct rota *r, unsigned seat)
{
	struct sockaddr_un to = {.sun_family = AF_UNIX};
	size_t length = strlen(r->names[seat]);

	memcpy(to.sun_path + 1, r->names[seat], length);
	length += offsetof(struct sockaddr_un, sun_path) + 1;
	/* If that trial has died, the harness is about to end this one. */
	while (sendto(r->fd, &r->baton, sizeof(r->baton), 0,
		      (struct sockaddr *)&to, (socklen_t)length) < 0 &&
	       errno != ECONNREFUSED)
		if (errno != EINTR)
			return fail(-errno, "handing over the turn");
	return 0;
}

static int await_baton(struct rota *r)
{
	for (;;) {
		struct baton given;
		ssize_t got = recv(r->fd, &given, sizeof(given), 0);

		if (got < 0 && errno != EINTR)
			return fail(-errno, "waiting for a turn");
		if (got == sizeof(given) &&
		    !memcmp(given.secret, r->baton.secret,
			    sizeof(given.secret))) {
			r->baton = given;
			return 0;
		}
	}
}

int rota_parse(struct rota *r, const char *own_name, char *line)
{
	char *rest;
	const char *secret = strtok_r(line, SEPARATORS, &rest);
	const char *seed = strtok_r(NULL, SEPARATORS, &rest), *name;

	r->seat = MAX_SEATS;
	r->seats = 0;
	while (seed && r->seats < MAX_SEATS &&
	       (name = strtok_r(NULL, SEPARATORS, &rest))) {
		if (!strcmp(name, own_name))
			r->seat = r->seats;
		snprintf(r->names[r->seats++], ROTA_NAME_SIZE, "%s", name);
	}
	if (!seed || r->seat == MAX_SEATS)
		return bad_usage("expected SECRET SEED and up to %d names on "
				 "stdin, with %s among them",
				 MAX_SEATS, own_name);
	r->baton = (struct baton){
		.dice = strtoull(seed, NULL, 10),
		.playing = UINT32_MAX >> (MAX_SEATS - r->seats),
		.turn_ns = UINT64_MAX,
	};
	r->baton.due_in_cycle = r->baton.playing & ~1U;
	snprintf(r->baton.secret, sizeof(r->baton.secret), "%s", secret);
	return 0;
}

int rota_join(struct rota *r)
{
	char name[ROTA_NAME_SIZE], line[128 + MAX_SEATS * ROTA_NAME_SIZE] = "";

	if (open_socket(r, name))
		return -1;
	protocol_say_ready(name);
	if (!fgets(line, sizeof(line), stdin))
		line[0] = '\0';
	if (rota_parse(r, name, line))
		return -1;
	return r->seat ? await_baton(r) : 0;
}

/* The generator is Knuth's MMIX one, whose high bits are the good ones. */
unsigned rota_draw(struct baton *baton)
{
	uint32_t due = baton->due_in_cycle & baton->playing, left;

	left = due = due ? due : baton->playing;
	baton->dice = baton->dice * 6364136223846793005U + 1442695040888963407U;
	for (uint64_t skip =
		     (baton->dice >> 33) % (unsigned)__builtin_popcount(due);
	     skip; skip--)
		left &= left - 1;
	baton->due_in_cycle = due & ~(left & -left);
	return (unsigned)__builtin_ctz(left);
}

int rota_pass(struct rota *r)
{
	unsigned next = rota_draw(&r->baton);

	if (next == r->seat)
		return 0;
	return send_baton(r, next) ? -1 : await_baton(r);
}

/* Closing a provider is work, which would disturb another trial's last turn. */
int rota_leave(struct rota *r)
{
	int ret = 0;

	r->baton.playing &= ~(1U << r->seat);
	if (r->baton.playing)
		ret = rota_pass(r);
	else
		for (unsigned seat = 0; seat < r->seats && !ret; seat++)
			ret = seat == r->seat ? 0 : send_baton(r, seat);
	close(r->fd);
	return ret;
}
