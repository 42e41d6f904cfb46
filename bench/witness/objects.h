#ifndef WITNESS_OBJECTS_H
#define WITNESS_OBJECTS_H

#include <rdma/fabric.h>

/* Hooks a fabric, and through it every domain, queue and endpoint. */
void objects_watch(struct fid_fabric *fabric);

#endif
