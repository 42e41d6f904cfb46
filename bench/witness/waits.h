/* How a program waits for its completions. Only counting trials look. */
#ifndef WITNESS_WAITS_H
#define WITNESS_WAITS_H

#include <rdma/fi_domain.h>

void waits_watch_fabric(struct fid_fabric *fabric);
void waits_watch_cq(struct fid_cq *cq);

#endif
