/* The search for one change that makes a scenario's last step succeed. */
#pragma once

#include "diagnosis/causes/hypothesis.h"
#include "reproduction/replay/run.h"

/* Replays @scenario with the edits of @hypothesis, sets its result, and says if that is success. */
bool correction__works(struct hypothesis *hypothesis, const struct scenario *scenario,
		       const struct run_options *options);

/*
 * The first of @hypotheses that works, borrowed, or NULL. Gives up at @deadline, on the clock of
 * g_get_monotonic_time().
 */
struct hypothesis *correction__find(const GPtrArray *hypotheses, const struct scenario *scenario,
				    const struct run_options *options, int64_t deadline);

/*
 * Hypotheses with edits and no words, for a scenario without a recording. Each of its steps must
 * have a line of its own. The caller unrefs the array.
 */
GPtrArray *corrections__guess(const struct scenario *scenario);
