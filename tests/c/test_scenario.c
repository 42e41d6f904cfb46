/* The programs that scenarios draw, whole and in parts. */
#include "unit.h"

#include "workloads/scenario/atomics.h"
#include "workloads/scenario/fit.h"

#define SEEDS 3000

static struct limits roomy(void)
{
	struct limits limits = {.inject_size = 128,
				.largest_message = UINT32_MAX,
				.depth = DEEP_QUEUES,
				.send_iovs = 3,
				.receive_iovs = 2,
				.is_rdm = true,
				.has_rma_data = true};

	for (unsigned i = 0; i < MOST_STEPS; i++)
		limits.elements[i] = MOST_ELEMENTS;
	return limits;
}

static void draw(struct program *p, uint64_t seed, const struct parts *kept)
{
	const struct limits limits = roomy();

	program_draw(p, seed, kept, SCENARIO_RANKS);
	program_fit(p, &limits);
}

static void check_message(const struct program *p, const struct step *step,
			  const struct step *first, const struct step *end)
{
	assert_true(step->size <= step->room && step->room <= LARGEST_TRANSFER);
	assert_true(!step->receiving.is_multi ||
		    step->size <= program_min_multi_recv(p));
	for (const struct step *other = first; other < end; other++)
		if (steps_share_receives(step, other, true) &&
		    other->from != step->from)
			assert_true(other->size <= step->room);
}

static unsigned check_phase(const struct program *p, const struct step *first)
{
	const struct step *end = phase_end(p, first);
	unsigned transfers = 0;

	for (const struct step *step = first; step < end; step++) {
		assert_true(step->from != step->to && step->to < p->ranks);
		assert_true(step->sending.form != FORM_INJECT ||
			    step->size <= roomy().inject_size);
		if (step->kind == STEP_MESSAGE)
			check_message(p, step, first, end);
		transfers += step->count;
	}
	assert_true(transfers < DEEP_QUEUES);
	return transfers;
}

TEST(any_parts_of_any_program_keep_within_the_limits)
{
	for (uint64_t seed = 1, dice = 1; seed <= SEEDS; seed++) {
		unsigned transfers = 0;
		struct program p;
		struct parts kept;

		for (unsigned i = 0; i < MOST_PARTS; i++)
			kept.has[i] = dice_roll(&dice) % (2 + seed % 40);
		draw(&p, seed, &kept);
		for (const struct step *first = p.steps;
		     first < p.steps + p.step_count;
		     first = phase_end(&p, first))
			transfers += check_phase(&p, first);
		assert_true(transfers <= MOST_TRANSFERS);
	}
}

TEST(the_parts_that_a_program_lists_make_that_program_again)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++) {
		struct program whole, again;
		struct parts all;

		assert_true(parts_parse(&all, "all"));
		draw(&whole, seed, &all);
		draw(&again, seed, &whole.parts);
		assert_memory_equal(&whole.parts, &again.parts, sizeof(all));
		assert_int_equal(whole.step_count, again.step_count);
		for (unsigned i = 0; i < whole.step_count; i++) {
			assert_int_equal(whole.steps[i].size,
					 again.steps[i].size);
			assert_int_equal(whole.steps[i].room,
					 again.steps[i].room);
		}
	}
}

TEST(parts_are_numbers_with_dots_between)
{
	struct parts parts;

	assert_true(parts_parse(&parts, "0.21"));
	assert_true(parts.has[0] && !parts.has[1] && parts.has[21]);
	assert_true(parts_parse(&parts, "none") && !parts.has[0]);
	assert_false(parts_parse(&parts, "") || parts_parse(&parts, "1.") ||
		     parts_parse(&parts, "1,2") || parts_parse(&parts, "999"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(
			any_parts_of_any_program_keep_within_the_limits),
		cmocka_unit_test(
			the_parts_that_a_program_lists_make_that_program_again),
		cmocka_unit_test(parts_are_numbers_with_dots_between),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
