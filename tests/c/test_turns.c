/* The order of turns. */
#include <stdio.h>

#include "unit.h"

#include "core/turn_order.h"

static struct turn_token token_of_three(const char *seed)
{
	struct turn_order turns;
	char line[64];

	snprintf(line, sizeof(line), "secret %s a b c\r\n", seed);
	assert_int_equal(turn_order_parse(&turns, "b", line), 0);
	assert_int_equal(turns.slot, 1);
	assert_int_equal(turns.slots, 3);
	/* The first slot holds the token, so two turns end the first cycle. */
	assert_int_equal(turn_order_draw(&turns.token) +
				 turn_order_draw(&turns.token),
			 3);
	return turns.token;
}

TEST(each_cycle_gives_every_slot_one_turn_and_any_may_go_first)
{
	struct turn_token token = token_of_three("7");
	unsigned firsts[3] = {0};

	for (int cycle = 0; cycle < 3000; cycle++) {
		unsigned first = turn_order_draw(&token), seen = 1U << first;

		seen |= 1U << turn_order_draw(&token);
		seen |= 1U << turn_order_draw(&token);
		assert_int_equal(seen, 7);
		firsts[first]++;
	}
	for (int slot = 0; slot < 3; slot++)
		assert_in_range(firsts[slot], 900, 1100);
}

static uint64_t order_of(const char *seed)
{
	struct turn_token token = token_of_three(seed);
	uint64_t order = 0;

	for (int turn = 0; turn < 30; turn++)
		order = order * 3 + turn_order_draw(&token);
	return order;
}

TEST(the_seed_sets_the_order)
{
	assert_int_equal(order_of("1"), order_of("1"));
	assert_int_not_equal(order_of("1"), order_of("2"));
}

TEST(a_slot_that_has_left_gets_no_turn)
{
	struct turn_token token = token_of_three("7");

	token.playing &= ~2U;
	for (int turn = 0; turn < 100; turn++)
		assert_int_not_equal(turn_order_draw(&token), 1);
}

TEST(a_line_without_our_name_is_refused)
{
	char line[] = "secret 7 a c";
	struct turn_order turns;

	assert_int_not_equal(turn_order_parse(&turns, "b", line), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			each_cycle_gives_every_slot_one_turn_and_any_may_go_first),
		cmocka_unit_test(the_seed_sets_the_order),
		cmocka_unit_test(a_slot_that_has_left_gets_no_turn),
		cmocka_unit_test(a_line_without_our_name_is_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
