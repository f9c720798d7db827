/* Finds where two recordings of one program part ways. docs/reports.md has the method. */
#pragma once

#include "recording/decode/event.h"

enum side {
	GOOD,
	BAD,
	SIDES,
};

enum topic {
	TOPIC_OUTCOME,
	TOPIC_ARGUMENT,
	TOPIC_CALLS,
	TOPIC_LIMIT,
	TOPIC_HOST,
};

struct difference {
	enum topic topic;
	char *name;
	char *text; /* for people */
	bool decisive; /* the runs part ways here */
	json_t *values[SIDES]; /* as --json shows them; NULL for an absence */
	struct event *events[SIDES]; /* whose outcome or argument it is, or NULL */
};

/* Sets @differences to a new array of struct difference. One of outcome can only be the first. */
int diff__recordings(const char *good, const char *bad, GPtrArray **differences);
