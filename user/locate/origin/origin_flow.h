/* Questions about the flow of errors through one function's instructions. */
#pragma once

#include <origin.h>

#include "locate/code/code.h"

/*
 * What the function can return. True if that includes an errno constant or a status from memory.
 * Adds to @returned each call or tail call (const struct insn *) whose result it can hand on, and
 * to @used, which may be NULL, those and the ones whose result it looks at.
 */
bool code__makes_errors(const struct code *code, GPtrArray *returned, GPtrArray *used);

enum consequence {
	CONSEQUENCE_NONE, /* it is swallowed, or the function was failing anyway */
	CONSEQUENCE_POSSIBLE, /* it is returned on some paths */
	CONSEQUENCE_CERTAIN,
};

/* Whether a call that comes back to @address with @result makes the function fail with @err. */
enum consequence code__consequence(const struct code *code, uint64_t address, uint64_t result,
				   int err);

/*
 * Whether that call's failure with @result leaves a status in a struct, where its success leaves
 * none, and @reader reads a member of that offset and size.
 */
bool code__relays_status(const struct code *code, uint64_t address, uint64_t result,
			 const struct code *reader);
