#include <fnmatch.h>
#include <limits.h>
#include <link.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/library.h"

struct search {
	const char *prefix;
	char path[PATH_MAX];
};

static int match_object(struct dl_phdr_info *object, size_t size, void *data)
{
	const char *slash = strrchr(object->dlpi_name, '/');
	struct search *search = data;

	(void)size;
	return slash &&
	       !strncmp(slash + 1, search->prefix, strlen(search->prefix)) &&
	       realpath(object->dlpi_name, search->path);
}

/* Writes a library's path. The first one loaded supplies the symbols. */
static void write_mapped(struct json *j, const char *key, const char *prefix)
{
	struct search search = {.prefix = prefix};

	json_string(j, key,
		    dl_iterate_phdr(match_object, &search) ? search.path
							   : NULL);
}

static int write_if_plugin(struct dl_phdr_info *object, size_t size, void *j)
{
	char path[PATH_MAX];

	(void)size;
	if (!fnmatch("*-fi.so", object->dlpi_name, 0) &&
	    realpath(object->dlpi_name, path))
		json_string(j, NULL, path);
	return 0;
}

const char *library_release(void)
{
	/* The argument is unused, but old releases refuse NULL. */
	int unused = 0;

	return fi_tostr(&unused, FI_TYPE_VERSION);
}

void library_write(struct json *j)
{
	json_open_object(j, "library");
	json_string(j, "release", library_release());
	write_mapped(j, "libfabric", "libfabric.so");
	write_mapped(j, "libibverbs", "libibverbs.so");
	json_open_array(j, "plugins");
	dl_iterate_phdr(write_if_plugin, j);
	json_close_array(j);
	json_close_object(j);
}

void library_write_environment(struct json *j)
{
	json_open_object(j, "env");
	for (char **entry = environ; *entry; entry++) {
		const char *equals = strchr(*entry, '=');
		char name[256];

		if (strncmp(*entry, "FI_", 3) != 0 || !equals)
			continue;
		snprintf(name, sizeof(name), "%.*s", (int)(equals - *entry),
			 *entry);
		json_string(j, name, equals + 1);
	}
	json_close_object(j);
}

struct library_parameters library_get_parameters(void)
{
	struct library_parameters p = {0};

	if (fi_getparams(&p.list, &p.count))
		p.count = -1;
	return p;
}

static const char *type_of(const struct fi_param *parameter)
{
	if (parameter->type == FI_PARAM_STRING)
		return "text";
	return parameter->type == FI_PARAM_BOOL ? "bool" : "number";
}

void library_write_parameters(struct library_parameters *p, struct json *j)
{
	if (p->count < 0) {
		json_null(j, "parameters");
		return;
	}
	json_open_object(j, "parameters");
	for (int i = 0; i < p->count; i++)
		json_string(j, p->list[i].name, p->list[i].help_string);
	json_close_object(j);
	json_open_object(j, "parameter_types");
	for (int i = 0; i < p->count; i++)
		json_string(j, p->list[i].name, type_of(&p->list[i]));
	json_close_object(j);
	fi_freeparams(p->list);
}
