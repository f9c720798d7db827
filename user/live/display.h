/* Where the events of a running trace go: to lines of text or JSON, or to a file of metrics. */
#pragma once

#include <stdio.h>

#include "recording/decode/event.h"

/* An implementation has this as its first member. */
struct display {
	void (*show)(struct display *self, const struct event *event);

	/* Passes on what was shown, several times a second. False if nobody can see it any more. */
	bool (*flush)(struct display *self);

	/* Frees it. Fails if output was lost, other than to a closed pipe. */
	int (*close)(struct display *self, bool interrupted);

	/* Optional: the facts about the host, before any event. */
	void (*show_host)(struct display *self, const struct host *host);

	/* The CLOCK_MONOTONIC time at which time_ns is 0, which is set before anything is shown. */
	uint64_t start;
};

struct display *printer__new(FILE *out, bool json);

/* Fails if @path cannot be written. */
int metrics__new(struct display **display, const char *path);
