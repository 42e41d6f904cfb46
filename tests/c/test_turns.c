/* The order of turns. */
#include <stdio.h>

#include "unit.h"

#include "core/rota.h"

static struct baton baton_of_three(const char *seed)
{
	struct rota rota;
	char line[64];

	snprintf(line, sizeof(line), "secret %s a b c\r\n", seed);
	assert_int_equal(rota_parse(&rota, "b", line), 0);
	assert_int_equal(rota.seat, 1);
	assert_int_equal(rota.seats, 3);
	/* The first seat holds the baton, so two turns end the first cycle. */
	assert_int_equal(rota_draw(&rota.baton) + rota_draw(&rota.baton), 3);
	return rota.baton;
}

TEST(each_cycle_gives_every_seat_one_turn_and_any_may_go_first)
{
	struct baton baton = baton_of_three("7");
	unsigned firsts[3] = {0};

	for (int cycle = 0; cycle < 3000; cycle++) {
		unsigned first = rota_draw(&baton), seen = 1U << first;

		seen |= 1U << rota_draw(&baton);
		seen |= 1U << rota_draw(&baton);
		assert_int_equal(seen, 7);
		firsts[first]++;
	}
	for (int seat = 0; seat < 3; seat++)
		assert_in_range(firsts[seat], 900, 1100);
}

static uint64_t order_of(const char *seed)
{
	struct baton baton = baton_of_three(seed);
	uint64_t order = 0;

	for (int turn = 0; turn < 30; turn++)
		order = order * 3 + rota_draw(&baton);
	return order;
}

TEST(the_seed_sets_the_order)
{
	assert_int_equal(order_of("1"), order_of("1"));
	assert_int_not_equal(order_of("1"), order_of("2"));
}

TEST(a_seat_that_has_left_gets_no_turn)
{
	struct baton baton = baton_of_three("7");

	baton.playing &= ~2U;
	for (int turn = 0; turn < 100; turn++)
		assert_int_not_equal(rota_draw(&baton), 1);
}

TEST(a_line_without_our_name_is_refused)
{
	char line[] = "secret 7 a c";
	struct rota rota;

	assert_int_not_equal(rota_parse(&rota, "b", line), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			each_cycle_gives_every_seat_one_turn_and_any_may_go_first),
		cmocka_unit_test(the_seed_sets_the_order),
		cmocka_unit_test(a_seat_that_has_left_gets_no_turn),
		cmocka_unit_test(a_line_without_our_name_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
