/* Chooses among the hypotheses on a failed call, by replaying it with one thing changed. */
#pragma once

#include "diagnosis/causes/hypothesis.h"
#include "reproduction/scenario/scenario.h"

/*
 * Replaces @cause where there is something to say. The last step of @scenario is the call, and
 * must fail here as it did. With a NULL @scenario, nothing is tested.
 */
void experiment__find_fix(const struct evidence *evidence, const struct scenario *scenario,
			  struct cause *cause);
