/* Counters as drivers really write them. */
#include "unit.h"

#include "meters/sysfs.h"

TEST(a_counter_is_the_last_word_of_its_file)
{
	uint64_t value;

	assert_true(sysfs_parse_counter("42\n", &value));
	assert_int_equal(value, 42);
	assert_true(sysfs_parse_counter("RxErr 1\nTOTAL_ERR_COR 9\n", &value));
	assert_int_equal(value, 9);
	assert_false(sysfs_parse_counter("N/A (no PMA)\n", &value));
	assert_false(sysfs_parse_counter("-1", &value));
	assert_false(sysfs_parse_counter("", &value));
}

TEST(a_stuck_or_reset_port_counter_is_unknown_rather_than_zero)
{
	uint64_t difference;

	assert_false(
		sysfs_difference(UINT32_MAX, UINT32_MAX, true, &difference));
	assert_false(sysfs_difference(100, 3, true, &difference));
	assert_true(sysfs_difference(7, 7, true, &difference));
	assert_int_equal(difference, 0);
}

TEST(a_drivers_counter_wraps_at_32_bits)
{
	uint64_t difference;

	assert_true(sysfs_difference(UINT32_MAX - 1, 3, false, &difference));
	assert_int_equal(difference, 5);
	assert_false(
		sysfs_difference(UINT64_C(1) << 40, 3, false, &difference));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_counter_is_the_last_word_of_its_file),
		cmocka_unit_test(
			a_stuck_or_reset_port_counter_is_unknown_rather_than_zero),
		cmocka_unit_test(a_drivers_counter_wraps_at_32_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
