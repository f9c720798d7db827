/* Finds where a software driver set the status of an error completion, and the test that led there.
 */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/experiment/recorder.h"

/* Whether @event is an error completion of a driver that sets its statuses in the kernel. */
bool completion__has_setter(const struct event *event);

/*
 * Runs @workload a few times under probes, and adds the answers to the diagnosis of @completion.
 * Fails with -ENOENT if the status was not set again.
 */
int experiment__explain_status(struct recorder *recorder, const struct workload *workload,
			       const struct event *completion, const char *debug_dir);
