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

struct trial {
	const struct verb *verb; /* this and the next two last as long as the sweep */
	const char *rule;
	json_t *call_site; /* or NULL */
	enum backend backend;
	struct run_result run;
	enum outcome outcome;
	char *detail; /* everything that was found, or NULL. The caller frees it. */
};

struct sweep;

/* Makes the first run. Fails if the command cannot start, crashes or hangs without any fault. */
int sweep__open(struct sweep **sweep, const struct sweep_options *options);

size_t sweep__count(const struct sweep *sweep);

/* Fails with -EINTR if the user asked to stop. */
int sweep__try(struct sweep *sweep, size_t index, struct trial *trial);

void sweep__close(struct sweep *sweep);
