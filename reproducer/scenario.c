#include "common.h"

#include "rdm.h"

#define LARGEST 64
#define ON(r, times) for (long i = 0; rank == (r) && i < (times); i++)

/* Messages that have no receive yet get the time to land. */
static __attribute__((unused)) void linger(void)
{
	for (double end = now() + 0.1; now() < end;)
		progress(0);
}

/* Every payload comes from the start of the buffer, which all ranks have. */
static __attribute__((unused)) void expect(const char *data, size_t size)
{
	check(memcmp(data, buffer, size) ? -FI_EIO : 0, "the data are wrong");
}

static void settle(void)
{
	char nothing[RANKS] = "";

	wait_for_all();
	share(nothing, 1);
}

static void run(const char *own_host, const char *server_host)
{
	for (size_t i = 0; i < LARGEST; i++)
		buffer[i] = (char)(1 + i % 251);
	open_endpoint(own_host, server_host);
	/* The calls. */
	settle();
	CHECK(fi_close(&ep->fid));
}
