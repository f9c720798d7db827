/* Tries the ways through a function that were not taken. */
#pragma once

#include "locate/check/decide.h"

enum outlook {
	OUTLOOK_FAILS, /* on every way */
	OUTLOOK_MAY_SUCCEED,
	OUTLOOK_UNSURE, /* there are too many ways */
};

/* What could have come of going to @start at the fork @index. NULL stands for a tail call. */
enum outlook path__explore(struct path *path, const struct goal *goal, size_t index,
			   const struct insn *start);

/* @expr without conversions, and with each selection replaced by the side that was taken. */
struct expr *goal__source(const struct goal *goal, struct expr *expr, struct expr **selection);

/* Whether @expr is bound to be a failure, whatever the values that it is made from. */
bool goal__must_fail(const struct goal *goal, struct expr *expr);
