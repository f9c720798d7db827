/* Runs workloads under the function tracer, to learn what some of their calls do in the kernel. */
#pragma once

#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

struct trace_query {
	const struct workload *workload; /* neighbours that share one share its runs */
	struct target target;
	/* If set, calls count only from this CLOCK_MONOTONIC time, once the workload has stored it.
	 */
	const uint64_t *not_before;

	bool recurred;
	GArray *entries; /* the caller's to free: see ftrace__entries(); NULL if some were lost */
};

struct ftrace;

/* Runs the workload of each query that has no entries yet, under the tracer @ftrace. */
int trace_queries__run(struct recorder *recorder, struct ftrace *ftrace,
		       struct trace_query *queries, size_t count);

/* Runs @workload again, and gives the new array of struct ftrace_entry for @target. */
int experiment__trace_call(struct recorder *recorder, const struct workload *workload,
			   const struct target *target, GArray **entries);
