/* Finds what decided that a function returned what it did. */
#pragma once

#include "locate/path/path.h"

/* Which results count as failure: any errno, or those so related to a constant. */
struct goal {
	bool error;
	enum condition condition;
	unsigned width;
	uint64_t constant;

	/* Or, if this step is set, failure is to set a status there, whatever is then returned. */
	const struct step *sets;
	const struct step *makes; /* that put the status into a register; else the same */
	struct expr *status; /* in that register, or NULL */
};

#define DECISION_MAX_TESTS 5

struct decision {
	enum {
		DECISION_UNKNOWN, /* see @doubt; the value of @subject, if set, would help */
		DECISION_TESTS,
		DECISION_TABLE, /* @subject chose from a table, at @step */
		DECISION_CALL, /* it handed on the result of the call at @step */
		DECISION_ALWAYS, /* no way through it succeeds */
		DECISION_COPY, /* the status was set elsewhere; see @doubt */
	} kind;
	const char *doubt;
	struct expr *subject;
	size_t step;

	/* The deciding one, then those before it that the source joins to it with &&. */
	size_t test_count;
	struct expr *tests[DECISION_MAX_TESTS];
};

struct decision path__decide(struct path *path, const struct goal *goal);

/* The same for a path that failed for certain once it reached the step @end. */
struct decision path__decide_before(struct path *path, const struct goal *goal, size_t end);

/* The last test of @value before the step @end whose other outcome need not fail, or NULL. */
struct expr *path__last_test_of(struct path *path, size_t end, uint32_t value);

/* The goal of a @path that sets a status from @source at the step @index, and what decided that. */
struct goal goal__of_status(const struct path *path, size_t index,
			    const struct insn_operand *source);
struct decision path__decide_status(struct path *path, const struct goal *goal);

/* Whether the code can also come to set that status by another way than through @decision. */
bool decision__has_rivals(const struct decision *decision, const struct path *path,
			  const struct goal *goal);
