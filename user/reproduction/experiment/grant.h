/* Finds the function of the driver that granted less than was asked. */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

/*
 * Runs @workload, in which @target gives the short grant @finding, a few times, and completes the
 * finding's diagnosis for its first shortfall. @debug_dir may be NULL.
 */
int experiment__explain_grant(struct recorder *recorder, const struct workload *workload,
			      const struct target *target, const struct event *finding,
			      const char *debug_dir);
