/* Fails each allocation and firmware command inside a command's verbs, and judges the kernel. */
#pragma once

#include "reproduction/sweep/sweep.h"

/*
 * As sweep__run(), but @report also gets each trial before it runs, as OUTCOME_UNFINISHED. Trial 0,
 * the run without a fault, is reported again only if it has findings. It stops early once the
 * kernel is damaged.
 */
int sweep__run_inside(const struct sweep_options *options, trial_reporter *report);
