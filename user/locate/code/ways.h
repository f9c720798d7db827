/* Follows every way on through a function, taking both sides of a branch that is not decided. */
#pragma once

#include "locate/code/dataflow.h"

/* A search embeds this as its first member. */
struct ways {
	const struct code *code;

	/* Whether two states that differ in having this value must both be followed. */
	bool (*matters)(const struct ways *ways, struct expr *value);

	/* A way has returned @result, or with NULL made a tail call. True ends the search. */
	bool (*at_exit)(struct ways *ways, struct machine *machine, struct expr *result);

	/*
	 * Set by a search that follows one value that was seen. It then decides branches, a
	 * selection is taken both ways, and a way goes on after a trap. Otherwise only constants
	 * decide.
	 */
	struct expr *followed;
};

enum ways_end {
	WAYS_STOPPED, /* by at_exit() */
	WAYS_ALL_TRIED,
	WAYS_TOO_MANY,
};

enum ways_end ways__follow(struct ways *ways, const struct machine *machine,
			   const struct insn *start);
