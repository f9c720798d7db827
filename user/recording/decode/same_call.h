/* When two calls count as the same. */
#pragma once

#include "recording/decode/event.h"

/* From the loosest to the strictest. */
enum sameness {
	/* The verb and its enums, so that the turns of a loop are one step. */
	SAME_STEP,
	/* The verb and the arguments that every run of a program repeats. */
	SAME_REQUEST,
	/*
	 * Also the kind of each address, and the process, memory and objects as far as they decide
	 * a failure. Ranks that make one mistake agree in all of that.
	 */
	SAME_MISTAKE,
	/* Also all else that a replay would repeat, so that one replay speaks for both calls. */
	SAME_REPLAY,
};

/* Equal for events that are the same, in any recording that this process reads. */
uint64_t call__key(const struct event *call, enum sameness sameness);

/* Whether @field has the same value in each run of a program on one host, and on a like host. */
bool field__is_repeatable(const struct field *field);
