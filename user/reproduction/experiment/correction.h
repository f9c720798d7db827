/*
 * Searches blindly for one change that makes a scenario's last step succeed. It is a witness of the
 * cause for the minimizer, which has no probes; the fix that is worth telling comes from fix.h.
 */
#pragma once

#include "reproduction/replay/run.h"

#define CORRECTION_MAX_OPERANDS 2

struct correction {
	unsigned line; /* of the step that it changes; every step must have its own */
	size_t count; /* 0: the step is removed */
	struct operand operands[CORRECTION_MAX_OPERANDS];
};

/* Gives up at @deadline, on the clock of g_get_monotonic_time(). */
bool correction__find(struct correction *correction, const struct scenario *scenario,
		      const struct run_options *options, int64_t deadline);

/* Replays @scenario with the change. */
bool correction__works(const struct correction *correction, const struct scenario *scenario,
		       const struct run_options *options);

bool correction__touches(const struct correction *correction, const struct step *step,
			 const char *field);
