/* Decides whether an operand of a check is an argument of the call. */
#pragma once

#include "verbs/verb.h"

enum operand_match {
	OPERAND_MATCH_NONE,
	OPERAND_MATCH_POSSIBLE, /* only a replay can tell */
	OPERAND_MATCH_CERTAIN,
};

/* @operand is an entry of a check's "values", or NULL. The call had @given in @field. */
enum operand_match operand__match(const json_t *operand, const struct field *field, uint64_t given);
