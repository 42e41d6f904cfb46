/*
 * Linked in place of libfabric, this takes its functions as Intel MPI does:
 * from a handle, by name and ABI. OFI_LIBRARY may name the file.
 */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <stdlib.h>

#define REAL(function, abi) ((__typeof__(function) *)find(#function, abi))

static void *find(const char *name, const char *abi)
{
	const char *file = getenv("OFI_LIBRARY");

	return dlvsym(dlopen(file ? file : "libfabric.so.1", RTLD_LAZY), name,
		      abi);
}

/* Under the witness, RTLD_NEXT must still count from this program. */
__attribute__((constructor)) static void check_rtld_next(void)
{
	if (dlvsym(RTLD_NEXT, "fi_fabric", "FABRIC_1.1") !=
	    dlvsym(RTLD_DEFAULT, "fi_fabric", "FABRIC_1.1"))
		abort();
}

int fi_getinfo(uint32_t version, const char *node, const char *service,
	       uint64_t flags, const struct fi_info *hints,
	       struct fi_info **info)
{
	return REAL(fi_getinfo, "FABRIC_1.3")(version, node, service, flags,
					      hints, info);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric,
	      void *context)
{
	return REAL(fi_fabric, "FABRIC_1.1")(attr, fabric, context);
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return REAL(fi_dupinfo, "FABRIC_1.3")(info);
}

const char *fi_strerror(int error)
{
	return REAL(fi_strerror, "FABRIC_1.0")(error);
}
