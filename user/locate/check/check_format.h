/* Puts terms into words, and makes checks of them. */
#pragma once

#include "locate/check/names.h"
#include "locate/path/terms.h"
#include "model/check.h"

/* Each function returns a new check, and asks @plan for any value that it misses. */
struct formatter {
	struct path *path;
	struct names *names;
	struct plan *plan;
};

struct check *check_format__term(const struct formatter *formatter, const struct term *term);

/* The call at the step @index returned @result, which is @width bytes wide. */
struct check *check_format__call(const struct formatter *formatter, size_t index, uint64_t result,
				 unsigned width);

/* @index chose a failure from a table. */
struct check *check_format__table(const struct formatter *formatter, struct expr *index);

/* The path's own function returns @result whatever happens. */
struct check *check_format__always(const struct formatter *formatter, uint64_t result);

/* Adds to @arguments the named numbers among those of the path's own function. */
void check_format__arguments(const struct formatter *formatter, GArray *arguments);

/* Whether @term only asks if a call failed, or what a predicate said. Then *@result is set. */
bool term__tests_call(const struct term *term, uint64_t *result);
