/* Drops the calls and attributes that a failure does not depend on, by replaying without them. */
#pragma once

#include "reproduction/replay/run.h"

/*
 * Replaces *@scenario with a smaller one that fails for the same cause. Fails if it does not recur.
 */
int scenario__minimize(struct scenario **scenario, const struct run_options *options);
