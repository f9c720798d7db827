/* Finds what decided that a function returned what it did. */
#pragma once

#include "locate/path.h"

/* Which results count as failure: any errno, or those so related to a constant. */
struct goal {
	bool error;
	enum condition condition;
	unsigned width;
	uint64_t constant;
};

#define VERDICT_MAX_TESTS 5

struct verdict {
	enum {
		VERDICT_UNKNOWN, /* see @doubt; the value of @subject, if set, would help */
		VERDICT_TESTS,
		VERDICT_TABLE, /* @subject chose from a table, at @step */
		VERDICT_CALL, /* it handed on the result of the call at @step */
		VERDICT_ALWAYS, /* no way through it succeeds */
	} kind;
	const char *doubt;
	struct expr *subject;
	size_t step;

	/* The deciding one, then those before it that the source joins to it with &&. */
	size_t test_count;
	struct expr *tests[VERDICT_MAX_TESTS];
};

struct verdict path__decide(struct path *path, const struct goal *goal);

/* The same for a path that failed for certain once it reached the step @end. */
struct verdict path__decide_before(struct path *path, const struct goal *goal, size_t end);
