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
	TOPIC_SECTION,
	TOPIC_LIMIT,
	TOPIC_HOST,
};

struct difference {
	enum topic topic;
	char *name;
	char *text; /* for people */
	bool decisive; /* the runs part ways here */
	const char *mark; /* the one section that it is in, interned, or NULL */
	uint64_t count; /* of the calls or requests that it stands for */
	bool maybe_random; /* it is then left out */
	json_t *values[SIDES]; /* as --json shows them; NULL for an absence */
	struct event *events[SIDES]; /* whose outcome or argument it is, or NULL */
};

struct tree_diff;

/*
 * Sets @differences to a new array of struct difference, with those of outcome first. Even on
 * failure, the caller unrefs it. On success, *@trees compares the paths in the kernel.
 */
int diff__recordings(const char *good, const char *bad, GPtrArray **differences,
		     struct tree_diff **trees);
