/*
 * Tells the failures that healthy programs produce from real ones. docs/reports.md has the rules.
 */
#pragma once

#include "recording/decode/event.h"

/* The calls that follow a failed one. */
struct lookahead {
	/*
	 * The @index-th later call of the same thread, from 0, or NULL if there is none in sight.
	 */
	const struct event *(*peek)(void *context, const struct event *call, unsigned index);
	void *context;
};

struct harmless_filter;

struct harmless_filter *harmless_filter__new(void);
void harmless_filter__free(struct harmless_filter *filter);

void harmless_filter__forget_process(struct harmless_filter *filter, uint32_t pid);

/* Whether the failed @call is harmless whatever follows it. */
bool call__is_expected_failure(const struct event *call);

/* Sets harmless and recovered. Takes every call of a recording, in order. */
void harmless_filter__call(struct harmless_filter *filter, struct event *call,
			   const struct lookahead *later);
