#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "meters/meter.h"

void meter_unavailable(struct meter *m, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(m->reason, sizeof(m->reason), fmt, args);
	va_end(args);
}

bool meter_wanted_when_counting(const struct options *o)
{
	return o->counting;
}

bool meter_read_file(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got;

	if (fd < 0)
		return false;
	got = read(fd, text, size - 1);
	close(fd);
	text[got > 0 ? got : 0] = '\0';
	return got > 0;
}

int64_t meter_mapped_bytes(void)
{
	char statm[128] = "";

	meter_read_file("/proc/self/statm", statm, sizeof(statm));
	return strtoll(statm, NULL, 10) * sysconf(_SC_PAGESIZE);
}
