/* One call of a function, instruction by instruction, rebuilt from the hits of its probes. */
#pragma once

#include "locate/code/dataflow.h"
#include "locate/path/probe.h"

struct step {
	const struct insn *insn;
	struct expr *registers[REGISTER_COUNT]; /* before it ran; NULL past the architecture's */
	struct expr *loaded, *test, *target; /* as in struct machine */
	struct expr *result; /* of a call or a tail call */
	const struct hit *hit; /* or NULL */
	const struct hit *memory; /* the hit that read its memory operand, or NULL */
	size_t next_hit; /* the index after that of the function's last hit so far */

	/* For a branch or a jump through a table that could have gone elsewhere. */
	struct machine *fork;
};

struct path {
	const struct code *code;
	struct exprs pool;
	struct expr *frame; /* the stack pointer at the start */
	struct expr *result; /* what it returned; NULL if its end was not seen */
	GArray *steps;
	size_t gap; /* the steps from this one on are certain */
};

/*
 * The next call of @code among @hits from *@cursor to @end, or NULL if there is none. Moves the
 * cursor past it. The path borrows @code and @hits.
 */
struct path *path__follow(const struct plan *plan, const struct code *code, const struct hit *hits,
			  size_t *cursor, size_t end);
void path__free(struct path *path);

static inline struct step *path__step(const struct path *path, size_t index)
{
	return &g_array_index(path->steps, struct step, index);
}

/* Asks @plan for a probe that would show the value of @expr. */
void path__want(const struct path *path, struct plan *plan, const struct expr *expr);

/* The function that the call at @index went to, or NULL if that is not known. */
const struct symbol *path__callee(const struct path *path, size_t index);
