/* Runs a command once to list its fault points, then once for each with that one call failing. */
#pragma once

#include "reproduction/experiment/recorder.h"
#include "reproduction/inject/backend.h"

struct sweep_options {
	struct workload workload; /* without a timeout, trials get one from the first run's time */
	bool quiet_trials; /* only the first run keeps the command's streams */
	enum backend backend;
	int err; /* the positive errno that calls fail with */
	uint64_t depth; /* how many calls from one call site are failed, each in its own trial */
	bool all_verbs; /* also destructions, and the calls that libraries make by themselves */
};

/* The findings come first, worst first. */
enum outcome {
	OUTCOME_KERNEL_WARNING,
	OUTCOME_CRASH,
	OUTCOME_HANG,
	OUTCOME_LEAK,
	OUTCOME_IGNORED,
	OUTCOME_FIRST_HARMLESS,
	OUTCOME_HANDLED = OUTCOME_FIRST_HARMLESS, /* it exited with an error */
	OUTCOME_RECOVERED, /* it made the call again */
	OUTCOME_TOLERATED, /* the error may never have reached the program, or left it no choice */
	OUTCOME_NOT_REACHED,
};

/* It is valid only while it is being reported. */
struct trial {
	size_t number, count; /* it is number of count, from 1 */
	const struct verb *verb;
	const char *rule;
	json_t *call_site; /* or NULL */
	enum backend backend;
	struct run_result run;
	enum outcome outcome;
	char *detail; /* everything that was found, or NULL */
};

/*
 * Calls @report after each trial. Fails if the command cannot start, crashes or hangs without any
 * fault, and with -EINTR if the user asks to stop.
 */
int sweep__run(const struct sweep_options *options, void (*report)(const struct trial *trial));
