/* Preloaded, this keeps a rank from reading the counters of an RDMA port. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <sys/types.h>

/* <fcntl.h> would declare it with a variable list of arguments. */
int open(const char *path, int flags, mode_t mode);

int open(const char *path, int flags, mode_t mode)
{
	__typeof__(open) *real = dlsym(RTLD_NEXT, "open");

	if (strstr(path, "/hw_counters/")) {
		errno = EACCES;
		return -1;
	}
	return real(path, flags, mode);
}
