#include "common.h"

#include "rdm.h"

#include "figures.h"

static void one_round(void)
{
	struct fid_mr *region;

	for (int i = 0; rank && i < WINDOW; i++) {
		CHECK(fi_mr_reg(domain, buffer, SIZE, ACCESS, 0, 2, 0, &region, CONTEXT));
		CHECK(fi_close(&region->fid));
	}
	wait_for_all();
}
