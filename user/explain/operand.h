/* Decides whether an operand of a check is an argument of the call. */
#pragma once

#include "verbs/verb.h"

enum likeness {
	LIKENESS_NONE,
	LIKENESS_POSSIBLE, /* only a replay can tell */
	LIKENESS_CERTAIN,
};

/* @operand is an entry of a check's "values", or NULL. The call had @given in @field. */
enum likeness operand__likeness(const json_t *operand, const struct field *field, uint64_t given);
