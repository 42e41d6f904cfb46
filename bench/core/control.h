/* The TCP socket on which the two peers meet and keep in step. */
#ifndef BENCH_CONTROL_H
#define BENCH_CONTROL_H

#include <stdbool.h>
#include <stddef.h>

#define CONTROL_TOKEN_SIZE 64

struct control {
	int fd; /* -1 while closed */
};

/* Says on stderr where it listens, and admits only a peer with this token. */
int control_accept(struct control *c, const char *where, const char *token);
int control_connect(struct control *c, const char *where, const char *token);
void control_close(struct control *c);

int control_send(struct control *c, const void *data, size_t size);
int control_recv(struct control *c, void *data, size_t size);
int control_swap(struct control *c, const void *mine, void *theirs,
		 size_t size);
bool control_has_input(struct control *c, int timeout_ms);
/* This end's IP address, as text. */
int control_local_host(struct control *c, char *host, size_t size);

#endif
