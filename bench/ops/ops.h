/* The ways for payloads to travel. A new one is a file and a line below. */
#ifndef BENCH_OPS_H
#define BENCH_OPS_H

#include "fabric/endpoint.h"

extern const struct transfer_ops transfer_send;
extern const struct transfer_ops transfer_tagged;
extern const struct transfer_ops transfer_read;
extern const struct transfer_ops transfer_write;
extern const struct transfer_ops transfer_write_data;
extern const struct transfer_ops transfer_vector;
extern const struct transfer_ops transfer_add;
extern const struct transfer_ops transfer_fetch_and_add;

#endif
