/* A provider plug-in that offers nothing, and creates $PLUGIN_MARK when it is
 * asked. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	const char *mark = getenv("PLUGIN_MARK");

	if (mark)
		close(creat(mark, 0600));
	return NULL;
}
