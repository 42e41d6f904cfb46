#include "support/startup.h"
#include "support/util.h"

static uint64_t lap_began_ns, spent_ns[STARTUP_PARTS];

void startup_resume(void)
{
	lap_began_ns = now_ns();
}

void startup_lap(enum startup_part part)
{
	if (spent_ns[STARTUP_FIRST_MESSAGE])
		return;
	spent_ns[part] += max_u64(1, now_ns() - lap_began_ns);
	startup_resume();
}

void startup_write(struct json *j)
{
	static const char *const names[] = {
		[STARTUP_GETINFO] = "getinfo",
		[STARTUP_OPEN] = "open",
		[STARTUP_CONNECT] = "connect",
		[STARTUP_FIRST_MESSAGE] = "first_message",
	};

	json_open_object(j, "startup_ns");
	for (int part = 0; part < STARTUP_PARTS; part++)
		if (spent_ns[part])
			json_u64(j, names[part], spent_ns[part]);
	json_close_object(j);
}
