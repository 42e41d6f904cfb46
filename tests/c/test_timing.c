/* The histogram and the window, on a clock that the tests supply. */
#include "unit.h"

#include "core/window.h"
#include "support/histogram.h"
#include "support/util.h"

TEST(quantiles_are_within_one_percent)
{
	static struct histogram h;

	for (uint64_t ns = 1; ns <= 1000000; ns++)
		histogram_add(&h, ns);
	assert_in_range(histogram_quantile(&h, 0.5), 495000, 505000);
	assert_in_range(histogram_quantile(&h, 0.99), 980100, 999900);
	assert_int_equal(histogram_quantile(&h, 1), 1000000);
}

TEST(the_median_moves_smoothly_on_a_clock_that_steps)
{
	static struct histogram h;

	for (int i = 0; i < 100; i++)
		histogram_add(&h, i < 70 ? 100 : 110);
	assert_float_equal(histogram_quantile(&h, 0.5), 103, 0.01);
}

TEST(the_extremes_have_buckets)
{
	static struct histogram h;

	histogram_add(&h, 0);
	histogram_add(&h, UINT64_MAX);
	assert_int_equal(h.buckets[0], 1);
	assert_int_equal(h.buckets[HISTOGRAM_BUCKETS - 1], 1);
	assert_int_equal(histogram_quantile(&h, 0.25), 0);
}

/* Returns how many times the clock was read. */
static unsigned run_window(struct window *w, uint64_t turn_ns)
{
	uint64_t now = 0, messages = 0;
	unsigned reads = 0;

	window_open(w, now, NS_PER_S);
	while (!w->over) {
		now += turn_ns;
		messages++;
		if (window_check_is_due(w, STEP_BUSY)) {
			window_check(w, now, messages);
			reads++;
		}
	}
	window_close(w, now, messages);
	return reads;
}

TEST(a_fast_loop_seldom_reads_the_clock)
{
	struct window w;

	assert_in_range(run_window(&w, NS_PER_US), 1, 1000000 / 60);
	assert_in_range(w.end_ns, NS_PER_S, NS_PER_S + NS_PER_MS);
}

TEST(a_slow_loop_ends_on_time)
{
	struct window w;

	run_window(&w, 10 * NS_PER_MS);
	assert_int_equal(w.end_ns, NS_PER_S);
}

TEST(a_long_stall_is_measured_and_the_series_still_fits)
{
	struct window w;

	window_open(&w, 0, 100 * NS_PER_MS);
	window_check(&w, NS_PER_MS, 7);
	for (uint64_t ms = 2; ms <= 5001; ms++)
		window_check(&w, ms * NS_PER_MS, 7);
	window_close(&w, 5002 * NS_PER_MS, 8);
	assert_int_equal(w.longest_stall_ns, 5001 * NS_PER_MS);
	assert_in_range(w.sample_count, 32, WINDOW_MAX_SAMPLES);
	assert_int_equal(w.samples[w.sample_count - 1].progress, 8);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantiles_are_within_one_percent),
		cmocka_unit_test(
			the_median_moves_smoothly_on_a_clock_that_steps),
		cmocka_unit_test(the_extremes_have_buckets),
		cmocka_unit_test(a_fast_loop_seldom_reads_the_clock),
		cmocka_unit_test(a_slow_loop_ends_on_time),
		cmocka_unit_test(
			a_long_stall_is_measured_and_the_series_still_fits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
