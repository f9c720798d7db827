/* Finds out all that can be about a failed call: the check, the cause and a tested fix. */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/experiment/recorder.h"

struct investigation {
	const char *debug_dir; /* or NULL */
	const struct workload *program; /* to run again if a replay does not fail alike, or NULL */
	struct recorder *recorder; /* opened on first use */
};

/*
 * Adds what it finds to the notes of @call, a failed call or an injected event. What cannot be
 * found is no error: the note "check_unknown" then says why.
 */
int investigation__explain(struct investigation *investigation, struct event *call);

void investigation__end(struct investigation *investigation);
