/* Runs workloads again to find origins: under the function tracer, then with their paths probed. */
#include "reproduction/experiment/origin.h"

#include <errno.h>
#include <string.h>

#include "locate/origin/origin_plan.h"
#include "recording/ftrace/ftrace.h"
#include "recording/host/features.h"
#include "recording/origins/origin_probes.h"
#include "util/error.h"
#include "util/progress.h"

/* What arming one kprobe can take under emulation, in microseconds. */
#define KPROBE_COST 45000

/* Picks the target's call out of a run. */
struct call_matcher {
	struct instrument instrument;
	struct origin_query *query;
	struct capture *capture;
	unsigned seen;

	/* While paths are being learnt. */
	struct ftrace *ftrace;
	GArray *entries;
};

bool origin__live_is_quick(void)
{
	return feature__present(FEATURE_MULTI_KPROBES);
}

static int arm(struct instrument *instrument, struct capture *capture)
{
	((struct call_matcher *)instrument)->capture = capture;
	return 0;
}

static void on_start(struct instrument *instrument, pid_t pid G_GNUC_UNUSED)
{
	struct call_matcher *self = (struct call_matcher *)instrument;

	if (self->ftrace)
		ftrace__forget(self->ftrace);
}

static void on_call(struct instrument *instrument, struct record *record, uint32_t kernel_tid)
{
	struct call_matcher *self = (struct call_matcher *)instrument;
	struct origin_query *query = self->query;
	uint64_t began;

	if (!target__matches(&query->target, &record->call, &self->seen))
		return;
	query->recurred = true;
	if (self->ftrace) {
		began = capture__start_time(self->capture) + record->time_ns;
		self->entries = ftrace__entries(self->ftrace, kernel_tid, began,
						began + record->call.duration_ns);
	} else {
		query->origin = origin__read(record->json);
	}
}

static int64_t time_left(const struct origin_search *search)
{
	return search->deadline ? search->deadline - g_get_monotonic_time() : INT64_MAX / 1000;
}

/* @probes, if any, come first, so that the call has its notes when the matcher sees it. */
static int run_query(const struct origin_search *search, struct call_matcher *matcher,
		     struct instrument *probes)
{
	struct instrument *instruments[] = { probes, &matcher->instrument, NULL };
	struct workload workload = matcher->query->workload;
	struct run_result result;
	int err;

	matcher->instrument =
		(struct instrument){ .arm = arm, .on_start = on_start, .on_call = on_call };
	matcher->query->recurred = false;
	/* One replay that hangs must leave time for the others. */
	if (search->deadline)
		workload.timeout_ns = MAX(time_left(search) / 2, 1) * 1000;
	err = recorder__run(search->recorder, &workload, instruments + !probes, NULL, &result);
	if (!err && result.interrupted)
		return fail(-EINTR, "interrupted");
	return err;
}

/*
 * Learns the paths of as many @queries as there is then time to probe, and sets *@count to that.
 * A query whose failure does not recur is settled here.
 */
static int learn_paths(const struct origin_search *search, struct origin_query *queries,
		       size_t *count, GHashTable **path)
{
	struct origin_plan *plan;
	struct ftrace *ftrace = NULL;
	int64_t began;
	size_t done = 0;
	int err = origin_plan__make(&plan);

	if (err)
		return err;
	err = ftrace__start(&ftrace);
	*path = g_hash_table_new(NULL, NULL);
	began = g_get_monotonic_time();
	for (; !err && done < *count; done++) {
		struct call_matcher matcher = { .query = &queries[done], .ftrace = ftrace };
		g_autoptr(GArray) entries = NULL;
		int64_t second_pass = g_get_monotonic_time() - began +
				      (int64_t)g_hash_table_size(*path) * KPROBE_COST;

		if (second_pass * 5 / 4 >= time_left(search))
			break;
		err = run_query(search, &matcher, NULL);
		entries = matcher.entries;
		queries[done].tried = !entries;
		for (guint i = 0; entries && i < entries->len; i++) {
			uint64_t function = origin_plan__function_at(
				plan, g_array_index(entries, struct ftrace_entry, i).function);

			if (function)
				g_hash_table_add(*path, GSIZE_TO_POINTER(function));
		}
	}
	*count = done;
	ftrace__stop(ftrace);
	origin_plan__free(plan);
	return err;
}

int origin_search__run(const struct origin_search *search, struct origin_query *queries,
		       size_t count)
{
	progress_auto *stage = progress__start("finding origins");
	g_autoptr(GHashTable) path = NULL;
	struct instrument *probes;
	int err = origin__live_is_quick() ? 0 : learn_paths(search, queries, &count, &path);

	if (err)
		return err;
	probes = origin_probes__new(ORIGIN_SEEN_IN_REPLAY, path, true);
	for (size_t i = 0; !err && i < count && time_left(search) > 0; i++) {
		struct call_matcher matcher = { .query = &queries[i] };

		if (queries[i].tried)
			continue;
		err = run_query(search, &matcher, probes);
		queries[i].tried = true;
	}
	origin_probes__free(probes);
	return err;
}

int experiment__find_origin(struct recorder *recorder, const struct workload *workload,
			    const struct target *target, struct origin **origin)
{
	struct origin_search search = { .recorder = recorder };
	struct origin_query query = { .workload = *workload, .target = *target };
	int err = origin_search__run(&search, &query, 1);

	if (err) {
		origin__clear(&query.origin);
		return err;
	}
	if (!query.recurred)
		return fail(-ENOENT, "%s did not fail with %s when it was run again",
			    target->verb->name, strerrorname_np(target->err) ?: "that errno");
	if (!query.origin)
		return fail(-ENODATA, "%s failed again, but no probe saw where",
			    target->verb->name);
	*origin = query.origin;
	return 0;
}
