/* Finds the kernel check that refused a call, by running the workload again under probes. */
#pragma once

#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

/*
 * Runs @workload a few times and adds to *@notes what it learns about @target. *@notes is NULL, or
 * may already hold "origin", "stack" and "frames" from this same kernel; they are added if missing.
 * @debug_dir may be NULL.
 *
 * On success the notes have either "check" or, when the evidence does not settle it, a sentence in
 * "check_unknown". docs/checks.md lists the keys. Fails with -ENOENT if the failure did not recur.
 */
int experiment__find_check(struct recorder *recorder, const struct workload *workload,
			   const struct target *target, const char *debug_dir, json_t **notes);

struct check_query {
	const struct workload *workload; /* neighbours that share one share its runs */
	struct target target;
	json_t *notes; /* with "origin" and "frames" from this kernel; they gain the answer */
	bool recurred;
};

/* The same for several failures whose origins are known, with each probe armed once. */
int experiment__find_checks(struct recorder *recorder, struct check_query *queries, size_t count,
			    const char *debug_dir);
