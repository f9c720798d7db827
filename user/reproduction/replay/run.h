/* Issues a scenario's calls in this process, through libibverbs and librdmacm. */
#pragma once

#include "reproduction/scenario/scenario.h"

struct run_options {
	const char *device; /* in place of the scenario's own, or NULL */
	bool allow_remote; /* it may connect and send to other hosts */
	bool stop_early; /* the run ends at the first outcome that is not the written one */
	bool quiet; /* what providers print is dropped, since the user has seen it once */
	unsigned patience_ms; /* how long to wait for a completion or an event; 0 for 30 s */
};

enum step_state {
	STEP_NOT_REACHED,
	STEP_RUNNING, /* the process ended inside it */
	STEP_AS_WRITTEN,
	STEP_DIFFERENT,
	STEP_SKIPPED, /* it cannot be replayed, or an object that it needs was not made */
	STEP_UNMET, /* this host lacks something, or the step is not allowed: the run ends here */
};

/* Holds no pointer, so that it can cross from a child in shared memory. */
struct outcome {
	enum step_state state;
	int err; /* the errno that it gave, or 0 */
	bool failed; /* an errno, an error completion or an error event */
	uint32_t duration_ms;
	uint64_t began_ns; /* by CLOCK_MONOTONIC, when the library was called; or 0 */
	char text[240]; /* what it gave ("EINVAL", "status=SUCCESS"), or why it did not run */
};

/*
 * Fills in one zeroed outcome for each step. It changes this process's user and limits as the
 * scenario says and leaves its objects to the exit, so call it in a child.
 */
void scenario__run(const struct scenario *scenario, const struct run_options *options,
		   struct outcome *outcomes);
