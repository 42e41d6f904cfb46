#include <endian.h>
#include <stdlib.h>

#include "fabric/names.h"
#include "support/outcome.h"

int name_of(struct fid *fid, struct name *name)
{
	size_t length = sizeof(name->bytes);
	int ret;

	*name = (struct name){0};
	ret = fi_getname(fid, name->bytes, &length);
	name->length = htole64(length);
	if (ret == -FI_ETOOSMALL)
		return unsupported(0,
				   "the provider's names have %zu bytes, and "
				   "the limit is %zu",
				   length, sizeof(name->bytes));
	return ret ? fail(ret, "fi_getname") : 0;
}

int name_length(const struct name *name, size_t *length)
{
	*length = le64toh(name->length);
	if (!*length || *length > sizeof(name->bytes))
		return fail(0, "the peer sent a malformed fabric address");
	return 0;
}

int names_gather(struct control *control, struct fid *own, struct name *all)
{
	if (name_of(own, &all[control->rank]))
		return -1;
	return control_all_gather(control, CONTROL_ADDRESS, all, sizeof(*all),
				  NULL);
}

int name_set_destination(struct fi_info *info, const struct name *name)
{
	size_t length;

	if (name_length(name, &length))
		return -1;
	free(info->dest_addr);
	info->dest_addr = malloc(length);
	if (!info->dest_addr)
		return fail(-FI_ENOMEM, "the peer's address");
	memcpy(info->dest_addr, name->bytes, length);
	info->dest_addrlen = length;
	return 0;
}

int name_insert(const struct fabric *f, const struct name *name,
		fi_addr_t *address)
{
	size_t length;
	int ret;

	if (name_length(name, &length))
		return -1;
	ret = fi_av_insert(f->av, name->bytes, 1, address, 0, NULL);
	return ret == 1 ? 0 : fail(ret, "fi_av_insert");
}

int name_remove(const struct fabric *f, fi_addr_t address)
{
	int ret = fi_av_remove(f->av, &address, 1, 0);

	if (ret == -FI_ENOSYS)
		return unsupported(ret, "fi_av_remove");
	return ret ? fail(ret, "fi_av_remove") : 0;
}
