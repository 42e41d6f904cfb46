/* A transfer with no messages of its own uses these for control messages. */
#ifndef BENCH_SEND_H
#define BENCH_SEND_H

#include "fabric/endpoint.h"

int send_ctrl_msg(struct endpoint *e, enum ctrl_type type);
int send_receives(struct endpoint *e);

#endif
