/* Runs instructions on expressions in place of numbers, to learn where each value comes from. */
#pragma once

#include "locate/code/expr.h"

#define MACHINE_CELLS 96

struct ways;

/* Copy it to try another way through the function. */
struct machine {
	struct exprs *pool;
	const struct image *image;
	const struct arch *arch;
	struct expr *registers[REGISTER_COUNT + SCRATCH_COUNT];
	struct expr *frame; /* the stack pointer when the function began */
	int64_t escaped; /* a callee may write the frame from this offset up */

	struct flags {
		enum flags_kind kind;
		struct expr *a, *b, *result;
		unsigned size;
		size_t step;
		struct expr
			*guard; /* if set and false, the conditions in @otherwise hold instead */
		uint16_t otherwise;
	} flags;

	/* What was stored and cannot have changed since. */
	size_t cell_count;
	struct cell {
		struct expr *base, *value;
		int64_t offset;
		unsigned size;
	} cells[MACHINE_CELLS];

	/*
	 * NULL, or picks the values that are being followed. Only those are then remembered in
	 * memory, where calls and other pointers are trusted to leave them, and a call may give one
	 * back.
	 */
	bool (*follows)(const struct ways *search, struct expr *value);
	const struct ways *search;

	/* Of the last instruction, or NULL. */
	struct expr *loaded; /* its first memory operand */
	struct expr *test; /* its condition */
	struct expr *target; /* where it jumped or called, if indirectly */
};

void machine__init(struct machine *machine, struct exprs *pool, const struct code *code);

/* Applies @insn, but for where it goes next. */
void machine__step(struct machine *machine, const struct insn *insn);

/* Applies a call of a function about which nothing is known, and gives its result. */
struct expr *machine__call(struct machine *machine);

/* Drops all that is known but the stack pointer's place, after code that could not be followed. */
void machine__forget(struct machine *machine);
