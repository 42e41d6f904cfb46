#include <stdio.h>

#include "core/protocol.h"
#include "core/watch.h"
#include "meters/all.h"

void watch_run(const struct options *o)
{
	static struct meters meters;
	struct json j;

	meters_open(&meters, o);
	meters_prepare(&meters);
	meters_start(&meters, METER_SLOW);
	meters_start(&meters, METER_OUTER);
	meters_start(&meters, METER_INNER);
	protocol_say("measuring");
	while (getchar() != EOF)
		;
	meters_stop(&meters);
	j = protocol_begin(stdout, "record");
	json_string(&j, "status", "ok");
	meters_write(&meters, &j);
	protocol_end(&j);
	meters_close(&meters);
}
