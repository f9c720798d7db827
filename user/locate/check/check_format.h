/* Puts terms into words and JSON, under the keys that docs/checks.md lists. */
#pragma once

#include <jansson.h>

#include "locate/check/names.h"
#include "locate/check/terms.h"

/* Each function returns a new object, and asks @plan for any value that it misses. */
struct phrase {
	struct path *path;
	struct names *names;
	struct plan *plan;
};

json_t *check_format__term(const struct phrase *phrase, const struct term *term);

/* The call at the step @index returned @result, which is @width bytes wide. */
json_t *check_format__call(const struct phrase *phrase, size_t index, uint64_t result,
			   unsigned width);

/* @index chose a failure from a table. */
json_t *check_format__table(const struct phrase *phrase, struct expr *index);

/* The path's own function returns @result whatever happens. */
json_t *check_format__always(const struct phrase *phrase, uint64_t result);

/* The named numbers among the arguments of the path's own function, as an array. */
json_t *check_format__arguments(const struct phrase *phrase);

/* Whether @term only asks if a call failed, or what a predicate said. Then *@result is set. */
bool term__tests_call(const struct term *term, uint64_t *result);
