/* Finds the calls that a value would be passed to, on the ways that were not taken as well. */
#pragma once

#include "locate/code/code.h"

struct use_as_argument {
	const struct insn *call; /* a direct call or tail call */
	unsigned number; /* of the argument's register, which the callee may not have */
};

/*
 * Follows a value that @holders (a bit for each register) have just before @start, through copies
 * between registers. Returns a new array of struct use_as_argument.
 */
GArray *code__uses_as_argument(const struct code *code, const struct insn *start, uint32_t holders);
