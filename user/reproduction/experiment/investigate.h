/* Finds out all that can be about a failed call: the check, the cause and a tested fix. */
#pragma once

#include "diagnosis/summary/summary.h"
#include "reproduction/experiment/recorder.h"

struct investigation {
	const char *debug_dir; /* or NULL */
	const struct workload *program; /* to run again if a replay does not fail alike, or NULL */
	bool ran_program; /* as a replay did not stand for some failure */
	struct recorder *recorder; /* opened on first use; the caller closes it */
};

/* Decodes each of @paths once, for both the summary and the replays. @seq is that of --call, or 0.
 */
int investigation__read(struct summary **summary, const char *const *paths, uint64_t seq);

/* Fails unless this host has a device of @call's driver. Another driver says nothing about it. */
int investigation__require_driver(const struct event *call);

/*
 * Completes the diagnosis of the first of @group, a failed call or an injected event, which
 * investigation__read() gave. What cannot be found is no error: the diagnosis then says why.
 */
void investigation__explain(struct investigation *investigation, const struct failure_group *group);
