/* Fabric addresses: getting one's own, passing them on, and inserting them. */
#ifndef BENCH_NAMES_H
#define BENCH_NAMES_H

#include "core/control.h"
#include "fabric/fabric.h"

struct name {
	uint64_t length; /* little-endian; 0 names nobody */
	/* ucx demands room for 1,024 bytes, and lnx a name for each link. */
	char bytes[4088];
};

int name_of(struct fid *fid, struct name *name);
/* Gives the length of a name that a peer sent, or fails if it is malformed. */
int name_length(const struct name *name, size_t *length);
/* Gives every rank the names of all, by rank. */
int names_gather(struct control *control, struct fid *own, struct name *all);
/* Makes the name the destination of a msg endpoint that is yet to be opened. */
int name_set_destination(struct fi_info *info, const struct name *name);
int name_insert(const struct fabric *f, const struct name *name,
		fi_addr_t *address);
int name_remove(const struct fabric *f, fi_addr_t address);

#endif
