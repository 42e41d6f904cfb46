#include "core/window.h"
#include "support/util.h"

#define SAMPLES_PER_WINDOW 20
#define CHECK_INTERVAL_NS NS_PER_MS
#define FEWEST_CHECKS 4

void window_open(struct window *w, uint64_t now, uint64_t duration_ns)
{
	*w = (struct window){
		.stride = STEP_BUSY,
		.start_ns = now,
		.due_ns = now + duration_ns,
		.checked_ns = now,
		.check_every_ns =
			min_u64(CHECK_INTERVAL_NS, duration_ns / FEWEST_CHECKS),
		.progress_ns = now,
		.sample_every_ns = duration_ns / SAMPLES_PER_WINDOW,
		.next_sample_ns = now + duration_ns / SAMPLES_PER_WINDOW,
	};
}

static void adapt_stride(struct window *w, uint64_t interval_ns)
{
	if (interval_ns > 2 * w->check_every_ns)
		w->stride = STEP_BUSY;
	else if (interval_ns < w->check_every_ns / 2 && w->stride < STEP_LONG)
		w->stride *= 2;
	w->allowance = w->stride;
}

/* A stall can stretch the window far; then keep every other sample. */
static void thin_samples(struct window *w)
{
	w->sample_count /= 2;
	for (size_t i = 0; i < w->sample_count; i++)
		w->samples[i] = w->samples[2 * i + 1];
	w->sample_every_ns *= 2;
}

static void add_sample(struct window *w, uint64_t now)
{
	if (w->sample_count == WINDOW_MAX_SAMPLES)
		thin_samples(w);
	w->samples[w->sample_count++] =
		(struct sample){now - w->start_ns, w->progress};
	w->next_sample_ns = now + w->sample_every_ns;
}

/* A stall counts even if progress followed; it may have been inside a call. */
static void track_progress(struct window *w, uint64_t now, uint64_t progress)
{
	w->longest_stall_ns =
		max_u64(w->longest_stall_ns, now - w->progress_ns);
	if (progress != w->progress)
		w->progress_ns = now;
	w->progress = progress;
}

void window_check(struct window *w, uint64_t now, uint64_t progress)
{
	if (w->goal) {
		w->allowance = 0;
		w->over = progress >= w->goal;
		return;
	}
	adapt_stride(w, now - w->checked_ns);
	w->checked_ns = now;
	w->over = now >= w->due_ns;
	track_progress(w, now, progress);
	if (now >= w->next_sample_ns)
		add_sample(w, now);
}

void window_close(struct window *w, uint64_t now, uint64_t progress)
{
	w->end_ns = now;
	track_progress(w, now, progress);
	add_sample(w, now);
}

void window_append(struct window *w, const struct window *turn,
		   uint64_t duration_ns)
{
	if (!w->sample_count)
		window_open(w, 0, duration_ns);
	w->end_ns += turn->end_ns - turn->start_ns;
	w->progress += turn->progress;
	w->longest_stall_ns =
		max_u64(w->longest_stall_ns, turn->longest_stall_ns);
	add_sample(w, w->end_ns);
}

void window_write(const struct window *w, struct json *j)
{
	json_u64(j, "window_ns", w->end_ns - w->start_ns);
	json_u64(j, "longest_stall_ns", w->longest_stall_ns);
	json_open_array(j, "series");
	for (unsigned i = 0; i < w->sample_count; i++) {
		json_open_array(j, NULL);
		json_u64(j, NULL, w->samples[i].ns / NS_PER_US);
		json_u64(j, NULL, w->samples[i].progress);
		json_close_array(j);
	}
	json_close_array(j);
}
