/* Runs a command once to list its fault points, then once for each with that one call failing. */
#pragma once

#include "reproduction/sweep/trial.h"

struct sweep_options {
	struct workload workload; /* without a timeout, trials get one from the first run's time */
	bool quiet_trials; /* only the first run keeps the command's streams */
	enum backend backend;
	int err; /* the positive errno that calls fail with */
	uint64_t depth; /* how many calls from one call site are failed, each in its own trial */
	bool all_verbs; /* also destructions, and the calls that libraries make by themselves */
	bool inside; /* the fault points are the steps inside the calls */
	const char *within; /* only the steps under this kernel function or module; or NULL */
	uint64_t first_trial; /* of a sweep inside, from 1 */
};

/*
 * Calls @report after each trial. Fails if the command cannot start, crashes or hangs without any
 * fault, and with -EINTR if the user asks to stop.
 */
int sweep__run(const struct sweep_options *options, trial_reporter *report);
