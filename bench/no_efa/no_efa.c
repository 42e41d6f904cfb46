/*
 * This stands in for every function of libefa, on a node whose own is too old.
 * libfabric's first call asks whether a device is an EFA; told no, it makes no
 * other.
 */
#include <errno.h>

int no_efa(void);

int no_efa(void)
{
	return EOPNOTSUPP;
}
