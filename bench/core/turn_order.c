#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/protocol.h"
#include "core/turn_order.h"
#include "support/outcome.h"

#define SEPARATORS " \r\n"

/* With no name, the kernel picks an abstract one: "Autobind" in unix(7). */
static int open_socket(struct turn_order *t, char name[SLOT_NAME_SIZE])
{
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	socklen_t length = sizeof(address);

	t->fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (t->fd < 0 ||
	    bind(t->fd, (struct sockaddr *)&address, sizeof(sa_family_t)) ||
	    getsockname(t->fd, (struct sockaddr *)&address, &length))
		return fail(-errno, "opening the socket for turns");
	snprintf(name, SLOT_NAME_SIZE, "%.*s", SLOT_NAME_SIZE - 1,
		 address.sun_path + 1);
	return 0;
}

static int send_token(const struct turn_order *t, unsigned slot)
{
	struct sockaddr_un to = {.sun_family = AF_UNIX};
	size_t length = strlen(t->names[slot]);

	memcpy(to.sun_path + 1, t->names[slot], length);
	length += offsetof(struct sockaddr_un, sun_path) + 1;
	/* If that trial has died, the harness is about to end this one. */
	while (sendto(t->fd, &t->token, sizeof(t->token), 0,
		      (struct sockaddr *)&to, (socklen_t)length) < 0 &&
	       errno != ECONNREFUSED)
		if (errno != EINTR)
			return fail(-errno, "handing over the turn");
	return 0;
}

static int await_token(struct turn_order *t)
{
	for (;;) {
		struct turn_token given;
		ssize_t got = recv(t->fd, &given, sizeof(given), 0);

		if (got < 0 && errno != EINTR)
			return fail(-errno, "waiting for a turn");
		if (got == sizeof(given) &&
		    !memcmp(given.secret, t->token.secret,
			    sizeof(given.secret))) {
			t->token = given;
			return 0;
		}
	}
}

int turn_order_parse(struct turn_order *t, const char *own_name, char *line)
{
	char *rest;
	const char *secret = strtok_r(line, SEPARATORS, &rest);
	const char *seed = strtok_r(NULL, SEPARATORS, &rest), *name;

	t->slot = MAX_SLOTS;
	t->slots = 0;
	while (seed && t->slots < MAX_SLOTS &&
	       (name = strtok_r(NULL, SEPARATORS, &rest))) {
		if (!strcmp(name, own_name))
			t->slot = t->slots;
		snprintf(t->names[t->slots++], SLOT_NAME_SIZE, "%s", name);
	}
	if (!seed || t->slot == MAX_SLOTS)
		return bad_usage("expected SECRET SEED and up to %d names on "
				 "stdin, with %s among them",
				 MAX_SLOTS, own_name);
	t->token = (struct turn_token){
		.rng_state = strtoull(seed, NULL, 10),
		.playing = UINT32_MAX >> (MAX_SLOTS - t->slots),
		.turn_ns = UINT64_MAX,
	};
	t->token.due_in_cycle = t->token.playing & ~1U;
	snprintf(t->token.secret, sizeof(t->token.secret), "%s", secret);
	return 0;
}

int turn_order_join(struct turn_order *t)
{
	char name[SLOT_NAME_SIZE], line[128 + MAX_SLOTS * SLOT_NAME_SIZE] = "";

	if (open_socket(t, name))
		return -1;
	protocol_say_ready(name);
	if (!fgets(line, sizeof(line), stdin))
		line[0] = '\0';
	if (turn_order_parse(t, name, line))
		return -1;
	return t->slot ? await_token(t) : 0;
}

/* The generator is Knuth's MMIX one, whose high bits are the good ones. */
unsigned turn_order_draw(struct turn_token *token)
{
	uint32_t due = token->due_in_cycle & token->playing, left;

	left = due = due ? due : token->playing;
	token->rng_state =
		token->rng_state * 6364136223846793005U + 1442695040888963407U;
	for (uint64_t skip = (token->rng_state >> 33) %
			     (unsigned)__builtin_popcount(due);
	     skip; skip--)
		left &= left - 1;
	token->due_in_cycle = due & ~(left & -left);
	return (unsigned)__builtin_ctz(left);
}

int turn_order_pass(struct turn_order *t)
{
	unsigned next = turn_order_draw(&t->token);

	if (next == t->slot)
		return 0;
	return send_token(t, next) ? -1 : await_token(t);
}

/* Closing a provider is work, which would disturb another trial's last turn. */
int turn_order_leave(struct turn_order *t)
{
	int ret = 0;

	t->token.playing &= ~(1U << t->slot);
	if (t->token.playing)
		ret = turn_order_pass(t);
	else
		for (unsigned slot = 0; slot < t->slots && !ret; slot++)
			ret = slot == t->slot ? 0 : send_token(t, slot);
	close(t->fd);
	return ret;
}
