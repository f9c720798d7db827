/* Turns a compiled condition back into what the source is likely to say. */
#pragma once

#include "locate/path/path.h"

enum term_kind {
	TERM_OPAQUE, /* the flags came from an instruction whose meaning is not known */
	TERM_COMPARE, /* left condition right */
	TERM_RANGE, /* left is within low..high, or with !@holds outside */
	TERM_SET, /* bit number left is set in @low, or with !@holds clear */
	TERM_REMAINDER, /* left divided by @low leaves @high, or with !@holds does not */
	TERM_HAS, /* left has some bits of right */
	TERM_LACKS, /* left lacks some bits of right */
	TERM_EXCEEDS, /* left has bits that right does not */
	TERM_STORE, /* left is set to right */
};

/* A statement that was true. */
struct term {
	enum term_kind kind;
	enum condition condition;
	struct expr *left, *right;
	unsigned width;
	uint64_t low, high;
	bool holds;
	size_t step; /* where the source's comparison is best looked for */
};

/*
 * Appends to @terms the reasons why @test came out as it did, in source order, and asks @plan for
 * the values that it would take to say more.
 */
void terms__append(GArray *terms, struct path *path, struct plan *plan, struct expr *test);
