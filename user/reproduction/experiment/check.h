/* Finds the kernel check that refused a call, by running the workload again under probes. */
#pragma once

#include "model/check.h"
#include "model/origin.h"
#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

struct lowering;
struct setter;

/* It owns its origin and its answer. */
struct check_query {
	const struct workload *workload; /* neighbours that share one share its runs */
	struct target target;
	struct origin *origin; /* as seen on this same kernel, or NULL */
	const struct lowering *lowering; /* if the target is a short grant, which has no origin */
	struct setter *setter; /* for a completion, in place of both. It must be the only query */

	struct check *check; /* NULL if the evidence does not settle it */
	char *why_unknown; /* then, a sentence that says so */
	bool recurred;
};

void check_query__clear(struct check_query *query);
#define check_query_auto __attribute__((cleanup(check_query__clear))) struct check_query

/*
 * Runs the workload a few times to answer @query, and first to find its origin if it lacks one.
 * @debug_dir may be NULL. Fails with -ENOENT if the failure did not recur.
 */
int experiment__find_check(struct recorder *recorder, struct check_query *query,
			   const char *debug_dir);

/* The same for several failures whose origins are known, with each probe armed once. */
int experiment__find_checks(struct recorder *recorder, struct check_query *queries, size_t count,
			    const char *debug_dir);
