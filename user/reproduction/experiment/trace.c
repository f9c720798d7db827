/* Picks the queries' calls out of a run, and takes the tracer's entries for each. */
#include "reproduction/experiment/trace.h"

#include <errno.h>

#include "recording/ftrace/ftrace.h"
#include "util/error.h"

struct tracing {
	struct instrument instrument;
	struct capture *capture;
	struct ftrace *ftrace;
	struct trace_query *queries; /* those of the workload that is being run */
	size_t count;
	unsigned *seen; /* for each of them */
};

static int arm(struct instrument *instrument, struct capture *capture)
{
	struct tracing *self = (struct tracing *)instrument;

	self->capture = capture;
	ftrace__forget(self->ftrace);
	return 0;
}

static void on_call(struct instrument *instrument, struct record *record, uint32_t kernel_tid)
{
	struct tracing *self = (struct tracing *)instrument;
	uint64_t began = capture__start_time(self->capture) + record->time_ns;

	for (size_t i = 0; i < self->count; i++) {
		struct trace_query *query = &self->queries[i];

		if (query->entries ||
		    (query->not_before && (!*query->not_before || began < *query->not_before)) ||
		    !target__matches(&query->target, &record->call, &self->seen[i]))
			continue;
		query->recurred = true;
		query->entries = ftrace__entries(self->ftrace, kernel_tid, began,
						 began + record->call.duration_ns);
	}
}

static int run_workload(struct recorder *recorder, struct ftrace *ftrace,
			struct trace_query *queries, size_t count)
{
	g_autofree unsigned *seen = g_new0(unsigned, count);
	struct tracing tracing = {
		{ .arm = arm, .on_call = on_call }, NULL, ftrace, queries, count, seen
	};
	struct run_result result;
	int err =
		recorder__run(recorder, queries->workload,
			      (struct instrument *[]){ &tracing.instrument, NULL }, NULL, &result);

	return !err && result.interrupted ? fail(-EINTR, "interrupted") : err;
}

int trace_queries__run(struct recorder *recorder, struct ftrace *ftrace,
		       struct trace_query *queries, size_t count)
{
	int err = 0;

	for (size_t first = 0, end = 0; first < count && !err; first = end) {
		bool wanted = false;

		for (; end < count && queries[end].workload == queries[first].workload; end++)
			wanted |= !queries[end].entries;
		if (wanted)
			err = run_workload(recorder, ftrace, &queries[first], end - first);
	}
	return err;
}

int experiment__trace_call(struct recorder *recorder, const struct workload *workload,
			   const struct target *target, GArray **entries)
{
	struct trace_query query = { workload, *target };
	struct ftrace *ftrace = NULL;
	int err = ftrace__start(&ftrace) ?: trace_queries__run(recorder, ftrace, &query, 1);

	ftrace__stop(ftrace);
	*entries = query.entries;
	return err || *entries ? err :
				 fail(-ENOENT, "the function tracer did not see all of the call");
}
