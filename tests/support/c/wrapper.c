/*
 * With meddle.c, a libfabric.so.1 of its own that hands every call on to the
 * real library at REAL_LIBFABRIC. FAULTS is a string of MEDDLE_*=N words.
 */
#include <dlfcn.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

void *meddle_next(const char *name);

static void *real_library;

__attribute__((constructor)) static void load(void)
{
	static char faults[] = FAULTS;

	for (char *word = strtok(faults, " "); word; word = strtok(NULL, " "))
		putenv(word);
	real_library = dlopen(REAL_LIBFABRIC, RTLD_NOW);
}

void *meddle_next(const char *name)
{
	return dlsym(real_library, name);
}

#define REAL(function) ((__typeof__(function) *)meddle_next(#function))

uint32_t fi_version(void)
{
	return REAL(fi_version)();
}

int fi_getinfo(uint32_t version, const char *node, const char *service,
	       uint64_t flags, const struct fi_info *hints,
	       struct fi_info **info)
{
	if (getenv("MEDDLE_NO_PROVIDER"))
		return -FI_ENODATA;
	return REAL(fi_getinfo)(version, node, service, flags, hints, info);
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
	return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
	REAL(fi_freeinfo)(info);
}

int fi_getparams(struct fi_param **params, int *count)
{
	return REAL(fi_getparams)(params, count);
}

void fi_freeparams(struct fi_param *params)
{
	REAL(fi_freeparams)(params);
}

char *fi_tostr(const void *data, enum fi_type type)
{
	return REAL(fi_tostr)(data, type);
}

const char *fi_strerror(int error)
{
	return REAL(fi_strerror)(error);
}
