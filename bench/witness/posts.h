/* Counting the messages that a program posts, by operation and size. */
#ifndef WITNESS_POSTS_H
#define WITNESS_POSTS_H

#include <rdma/fi_endpoint.h>

/* Providers change an endpoint's tables as it is set up, so this may repeat. */
void posts_watch(struct fid_ep *ep);

#endif
