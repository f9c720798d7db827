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

/* A way from one instruction to the next, with a bit for each register that may then hold: */
struct passage {
	const struct insn *from, *to; /* @to is NULL for a tail call of code that is not watched */
	uint32_t own; /* an error that no other function's probe reports */
	uint32_t indirect; /* an error from a call through a pointer */
	uint32_t success; /* something other than an error */
	bool framed; /* the frame register points to this function's frame */
};

/* Whether any error that @callee returns is reported by a probe on it or below it. */
typedef bool callee_test(void *context, const struct symbol *callee);

/* The struct passage of every way that can be taken. Several for one way add up. */
GArray *code__passages(const struct code *code, callee_test *is_watched, void *context);

/* The register that @insn does nothing but copy, 32 bits of it or more, or REGISTER_NONE. */
int insn__copied_register(const struct insn *insn);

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
