#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "support/outcome.h"
#include "workloads/scenario/reader.h"

#define BATCH 8

static int take_error(struct model *m, struct fid_cq *cq)
{
	union compat_cq_error error;

	if (!compat_read_cq_error(cq, &error))
		return fail(0, "fi_cq_readerr gave nothing after FI_EAVAIL");
	return model_take_error(m, &error.entry) ? -1 : 1;
}

/* Returns the entries that it took, or -1. */
static int read_cq(struct model *m, struct fid_cq *cq)
{
	const struct objects *o = m->objects;
	/* Only the tag is missing from the entries of a msg endpoint. */
	const size_t size = o->is_rdm ? sizeof(struct fi_cq_tagged_entry)
				      : sizeof(struct fi_cq_data_entry);
	struct fi_cq_tagged_entry entries[BATCH] = {{0}};
	fi_addr_t sources[BATCH] = {0};
	ssize_t got = program_has(o->program, TRAIT_SOURCE)
			      ? fi_cq_readfrom(cq, entries, BATCH, sources)
			      : fi_cq_read(cq, entries, BATCH);

	if (got == -FI_EAGAIN)
		return 0;
	if (got == -FI_EAVAIL)
		return take_error(m, cq);
	if (got < 0)
		return fail(got, "fi_cq_read");
	for (ssize_t i = 0; i < got; i++) {
		struct fi_cq_tagged_entry entry = {0};

		memcpy(&entry, (char *)entries + (size_t)i * size, size);
		if (model_take(m, &entry, sources[i]))
			return -1;
	}
	return (int)got;
}

static int read_cqs(struct model *m)
{
	int total = 0;

	for (unsigned i = 0; i < m->objects->cq_count; i++) {
		const int got = read_cq(m, m->objects->cqs[i]);

		if (got < 0)
			return -1;
		total += got;
	}
	return total;
}

/*
 * Under automatic progress, the provider must wake a sleeper whatever another
 * thread posts. Under manual progress, the sleeper has to look for itself.
 */
static int sleep_ms(const struct objects *o)
{
	struct fid *fids[] = {&o->cqs[0]->fid, &o->cqs[o->cq_count - 1]->fid};

	if (o->cq_fds[0] < 0 || o->cq_fds[o->cq_count - 1] < 0 ||
	    fi_trywait(o->fabric.fabric, fids, (int)o->cq_count))
		return 0;
	return o->fabric.info->domain_attr->data_progress == FI_PROGRESS_AUTO
		       ? -1
		       : 1;
}

static void *sleep_on_cqs(void *context)
{
	const struct reader *r = context;
	const struct objects *o = r->model->objects;
	struct pollfd fds[] = {{r->stop_fd, POLLIN, 0},
			       {o->cq_fds[0], POLLIN, 0},
			       {o->cq_fds[1], POLLIN, 0}};

	for (int got; !fds[0].revents && (got = read_cqs(r->model)) >= 0;) {
		poll(fds, 1 + o->cq_count, got ? 0 : sleep_ms(o));
		sched_yield();
	}
	return NULL;
}

int reader_start(struct reader *r)
{
	int ret;

	if (!program_has(r->model->objects->program, TRAIT_SLEEPER))
		return 0;
	r->stop_fd = eventfd(0, EFD_CLOEXEC);
	if (r->stop_fd < 0)
		return fail(-errno, "eventfd");
	ret = pthread_create(&r->sleeper, NULL, sleep_on_cqs, r);
	r->has_sleeper = !ret;
	return ret ? fail(-ret, "pthread_create") : 0;
}

void reader_stop(struct reader *r)
{
	if (!r->has_sleeper)
		return;
	eventfd_write(r->stop_fd, 1);
	pthread_join(r->sleeper, NULL);
	close(r->stop_fd);
	r->has_sleeper = false;
}

int reader_poll(struct reader *r)
{
	if (r->has_sleeper || !read_cqs(r->model))
		sched_yield();
	return outcome_get() == OUTCOME_OK ? 0 : -1;
}
