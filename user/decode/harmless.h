/*
 * Tells the failures that healthy programs produce from real ones. docs/reports.md has the rules.
 */
#pragma once

#include "decode/event.h"

/* The calls that follow the one being judged. */
struct lookahead {
	/*
	 * The @index-th later call of the same thread, from 0, or NULL if there is none in sight.
	 */
	const struct event *(*peek)(void *context, const struct event *call, unsigned index);
	void *context;
};

struct judge;

struct judge *judge__new(void);
void judge__free(struct judge *judge);

/* Sets harmless and recovered. Takes every call of a recording, in order. */
void judge__call(struct judge *judge, struct event *call, const struct lookahead *later);
