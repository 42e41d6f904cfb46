/* A program's ways into libfabric: fi_getinfo() and fi_fabric(). */
#include <dlfcn.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <string.h>

#include "witness/hooks.h"
#include "witness/objects.h"

static __typeof__(dlvsym) *real_dlvsym(void)
{
	static void *next;

	if (!next)
		next = dlsym(RTLD_NEXT, "dlvsym");
	return next;
}

static void note_library_of(void *symbol)
{
	Dl_info place;

	if (dladdr(symbol, &place))
		COPY(seen.library, place.dli_fname);
}

/* An MPI loads libfabric privately, where RTLD_NEXT would not find it. */
static void *real_symbol(const char *name, const char *abi)
{
	void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
	void *symbol = NULL;

	if (library && abi)
		symbol = real_dlvsym()(library, name, abi);
	if (!symbol)
		symbol = dlsym(library ? library : RTLD_NEXT, name);
	if (!seen.library[0])
		note_library_of(symbol);
	return symbol;
}

#define FABRIC_PARAMETERS                                                      \
	struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context

static int open_fabric(const char *abi, FABRIC_PARAMETERS)
{
	__typeof__(fi_fabric) *real = real_symbol("fi_fabric", abi);
	int ret;

	depth_in_libfabric++;
	ret = real ? real(attr, fabric, context) : -FI_ENOSYS;
	if (--depth_in_libfabric || ret)
		return ret;
	objects_watch(*fabric);
	record_providers();
	record_save();
	return 0;
}

static void note_hints(const struct fi_info *hints)
{
	__typeof__(fi_tostr) *text_of = real_symbol("fi_tostr", "FABRIC_1.0");

	if (!text_of || !hints || seen.endpoint)
		return;
	COPY(seen.caps, text_of(&hints->caps, FI_TYPE_CAPS));
	COPY(seen.mode, text_of(&hints->mode, FI_TYPE_MODE));
}

#define GETINFO_PARAMETERS                                                     \
	uint32_t api, const char *node, const char *service, uint64_t flags,   \
		const struct fi_info *hints, struct fi_info **info

static int get_info(const char *abi, GETINFO_PARAMETERS)
{
	int (*real)(GETINFO_PARAMETERS) = real_symbol("fi_getinfo", abi);
	bool is_first = !seen.api;
	int ret;

	/* By now, most programs have set the handlers that ours must call. */
	record_stacks();
	depth_in_libfabric++;
	ret = real ? real(api, node, service, flags, hints, info) : -FI_ENOSYS;
	if (--depth_in_libfabric)
		return ret;
	seen.api = api;
	seen.refused_api = ret == -FI_ENOSYS ? api : 0;
	if (!ret)
		note_hints(hints);
	if (is_first || seen.refused_api)
		record_save();
	return ret;
}

/*
 * libfabric converts its structures for each of its ABIs, so each call must
 * reach the one that the program was linked to. The harness defines ABIS from
 * the library under test, as in X(1, 0) X(1, 1).
 */
#define ABI(major, minor) "FABRIC_" #major "." #minor
#define ENTRIES(a, b)                                                          \
	EXPORTED int getinfo_##a##_##b(GETINFO_PARAMETERS);                    \
	EXPORTED int fabric_##a##_##b(FABRIC_PARAMETERS);                      \
	int getinfo_##a##_##b(GETINFO_PARAMETERS)                              \
	{                                                                      \
		return get_info(ABI(a, b), api, node, service, flags, hints,   \
				info);                                         \
	}                                                                      \
	int fabric_##a##_##b(FABRIC_PARAMETERS)                                \
	{                                                                      \
		return open_fabric(ABI(a, b), attr, fabric, context);          \
	}                                                                      \
	__asm__(".symver getinfo_" #a "_" #b ", fi_getinfo@" ABI(a, b));       \
	__asm__(".symver fabric_" #a "_" #b ", fi_fabric@" ABI(a, b));

ABIS(ENTRIES)

/* A version's own preload looks the next fi_fabric() up with no ABI. */
EXPORTED int fabric_newest(FABRIC_PARAMETERS);
int fabric_newest(FABRIC_PARAMETERS)
{
	return open_fabric(NULL, attr, fabric, context);
}
__asm__(".symver fabric_newest, fi_fabric@@NEWEST");

#define ROWS(a, b)                                                             \
	{"fi_getinfo", ABI(a, b), (void *)getinfo_##a##_##b},                  \
		{"fi_fabric", ABI(a, b), (void *)fabric_##a##_##b},

static void *entry_for(const char *name, const char *abi)
{
	static const struct {
		const char *name, *abi;
		void *entry;
	} rows[] = {ABIS(ROWS)};

	for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++)
		if (!strcmp(name, rows[i].name) && !strcmp(abi, rows[i].abi))
			return rows[i].entry;
	return NULL;
}

/*
 * Intel MPI takes libfabric's functions from a handle, which passes any preload
 * by. Other look-ups must end in a tail call, since the loader resolves
 * RTLD_NEXT from its caller's address.
 */
EXPORTED void *dlvsym(void *handle, const char *name, const char *version)
{
	void *symbol, *entry = entry_for(name, version);

	if (!entry || handle == RTLD_NEXT || handle == RTLD_DEFAULT)
		return real_dlvsym()(handle, name, version);
	symbol = real_dlvsym()(handle, name, version);
	if (!symbol || symbol == entry)
		return symbol;
	if (symbol == real_symbol(name, version))
		return entry;
	/* The process has two libfabrics, and is about to use the second. */
	note_library_of(symbol);
	record_save();
	return symbol;
}
