/* Transfers that have no messages of their own send control messages by these.
 */
#ifndef BENCH_SEND_H
#define BENCH_SEND_H

#include "fabric/endpoint.h"

int send_ctrl_msg(struct endpoint *e, enum ctrl_type type);
int send_receives(struct endpoint *e);

#endif
