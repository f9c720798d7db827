/* One run of a sweep, and what was found in it. */
#pragma once

#include "reproduction/experiment/recorder.h"
#include "reproduction/inject/backend.h"
#include "reproduction/inject/inside.h"

/* The findings come first, worst first. */
enum outcome {
	OUTCOME_KERNEL_CRASH,
	OUTCOME_KERNEL_WARNING,
	OUTCOME_CRASH,
	OUTCOME_HANG,
	OUTCOME_LEAK,
	OUTCOME_WRONG_ERRNO,
	OUTCOME_IGNORED,
	OUTCOME_FIRST_HARMLESS,
	OUTCOME_HANDLED =
		OUTCOME_FIRST_HARMLESS, /* it exited with an error, or the verb gave one */
	OUTCOME_RECOVERED, /* it made the call again */
	OUTCOME_TOLERATED, /* the error may never have reached the program, or left it no choice */
	OUTCOME_NOT_REACHED,
	OUTCOME_UNFINISHED, /* it is about to run */
};

/* It is valid only while it is being reported. */
struct trial {
	size_t number, count; /* it is number of count, from 1; 0 is the run without a fault */
	const struct verb *verb; /* may be NULL in that run */
	const char *rule; /* "" in that run */
	json_t *call_site; /* or NULL */
	enum backend backend;
	struct run_result run;
	enum outcome outcome; /* the worst */
	unsigned findings; /* a bit for each outcome that is one */
	char *detail; /* everything that was found, or NULL */

	/* Only inside the kernel. Each pointer may be NULL. */
	const struct site *site; /* of the step that failed */
	int err; /* the positive errno of the step's call, or 0 */
	GArray *leaks; /* of struct leak: what each run leaves behind */
	GPtrArray *kernel_lines; /* the stack of a warning, a crash or a hang */
};

/* Its failure ends the sweep. */
typedef int trial_reporter(const struct trial *trial);

void trial__add_finding(struct trial *trial, enum outcome outcome, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* Adds the findings that the end of @trial's command gives: a crash, or a hang after @timeout_ns.
 */
void trial__judge_ending(struct trial *trial, uint64_t timeout_ns);

void trial__clear(struct trial *trial);

/* The signal of a crash of the command or a descendant, or 0. */
int run_result__crash_signal(const struct run_result *run);

/* Fails if a @run of the command @name without any fault shows that it cannot be swept. */
int run_result__check_clean(const struct run_result *run, const char *name);

/* The timeout for a command whose first run took @duration_ns. */
uint64_t trial__timeout(uint64_t duration_ns);
