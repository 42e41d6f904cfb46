/* Bringing the two peers' links together. */
#ifndef BENCH_CONNECT_H
#define BENCH_CONNECT_H

#include "control.h"
#include "fabric/link.h"

struct connection {
	struct fid_pep *listener;
	/* From fi_connect() to FI_CONNECTED; 0 but on a msg client. */
	uint64_t connect_ns;
};

int connection_open(struct connection *c, struct fabric *f, struct link *l,
		    struct control *control, const struct options *o,
		    const struct link_plan *plan);
void connection_close(struct connection *c);
/* Returns 0 if the EQ is empty. Once connected, any event is a failure. */
int connection_check_events(struct fabric *f);

#endif
