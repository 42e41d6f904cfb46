/* What the benchmark reads from people and writes for programs. */
#include <stdlib.h>
#include <string.h>

#include "unit.h"

#include "core/command_line.h"
#include "support/affinity.h"
#include "support/json.h"
#include "support/outcome.h"
#include "support/quantity.h"

static uint64_t parsed(enum quantity kind, const char *text)
{
	uint64_t value = 0;

	assert_true(quantity_parse(kind, text, &value));
	return value;
}

TEST(quantities_take_units_in_any_case)
{
	assert_int_equal(parsed(QUANTITY_BYTES, "64k"), 65536);
	assert_int_equal(parsed(QUANTITY_BYTES, "1.5 MiB"), 1572864);
	assert_int_equal(parsed(QUANTITY_COUNT, "10K"), 10000);
	assert_int_equal(parsed(QUANTITY_NS, "0.3ms"), 300000);
	assert_int_equal(parsed(QUANTITY_NS, "0"), 0);
}

TEST(unclear_quantities_are_refused)
{
	const char *sizes[] = {"", "-1", "1.5", "4x", "nan", "1e400"};
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		assert_false(quantity_parse(QUANTITY_BYTES, sizes[i], &value));
	assert_false(quantity_parse(QUANTITY_NS, "5", &value));
}

TEST(cpu_lists_hold_singles_and_ranges)
{
	const char *bad[] = {"", "1,", "3-1", "1-", "99999", "a"};
	cpu_set_t cpus;

	assert_true(affinity_parse("2,4-6", &cpus));
	assert_int_equal(CPU_COUNT(&cpus), 4);
	assert_false(CPU_ISSET(3, &cpus));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(affinity_parse(bad[i], &cpus));
}

TEST(json_escapes_quotes_and_controls)
{
	char *text;
	size_t size;
	struct json j = {.out = open_memstream(&text, &size)};

	json_open_object(&j, NULL);
	json_string(&j, "a\"", "\\\n\xc2\xb5");
	json_open_array(&j, "b");
	json_u64(&j, NULL, UINT64_MAX);
	json_null(&j, NULL);
	json_close_array(&j);
	json_close_object(&j);
	fclose(j.out);
	assert_string_equal(text, "{\"a\\\"\":"
				  "\"\\\\\\u000a\xc2\xb5\","
				  "\"b\":[18446744073709551615,null]}");
	free(text);
}

TEST(options_have_defaults_and_name_what_is_wrong)
{
	char *good[] = {"bench", "--listen=h:0", "--size", "4k", "--eq=SPIN"};
	char *bad[] = {"bench", "--listen=h:0", "--window=0"};
	struct options *o = options_reset();

	assert_int_equal(command_line_parse(o, ARRAY_SIZE(good), good), 0);
	assert_int_equal(o->size, 4096);
	assert_int_equal(o->eq, EQ_SPIN);
	assert_int_equal(o->in_flight, 32);
	assert_int_equal(command_line_parse(o, ARRAY_SIZE(bad), bad), -1);
	assert_non_null(strstr(outcome_reason(), "--window must be from 1"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_take_units_in_any_case),
		cmocka_unit_test(unclear_quantities_are_refused),
		cmocka_unit_test(cpu_lists_hold_singles_and_ranges),
		cmocka_unit_test(json_escapes_quotes_and_controls),
		cmocka_unit_test(options_have_defaults_and_name_what_is_wrong),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
