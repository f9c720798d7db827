/* The test in the kernel's code that refused a call, and the JSON form of that. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "model/frame.h"

/* What was true of the first operand in the failed call. */
enum relation {
	RELATION_UNKNOWN,
	RELATION_EQUAL,
	RELATION_NOT_EQUAL,
	RELATION_LESS,
	RELATION_LESS_OR_EQUAL,
	RELATION_GREATER,
	RELATION_GREATER_OR_EQUAL,
	RELATION_WITHIN, /* the range, or the set */
	RELATION_OUTSIDE,
	RELATION_HAS, /* the bits */
	RELATION_LACKS,
	RELATION_LEAVES, /* a remainder */
	RELATION_DOES_NOT_LEAVE,
	RELATION_SELECTS, /* a case of a switch that fails */
	RELATION_RETURNED, /* it is the callee's result */
	RELATION_SETS, /* it was stored as a size that is granted */
};

/* Every string in this file is interned, and is NULL if it is unknown. */
struct check_value {
	const char *name; /* never NULL: "cap->max_inline_data", or a constant's digits or name */
	const char *field; /* a member's own name: "max_inline_data" */
	const char *symbol; /* the value's own name: "IB_QPS_RTS" */
	int64_t value;
	bool constant;
	bool derived; /* its name is an expression: "flags & 3" */
	bool unnamed; /* its name only says that the real one is unknown */
};

struct source_position {
	const char *function;
	const char *file;
	int line;
};

struct source_line {
	int line;
	const char *text;
};

/* No array is NULL. */
struct check {
	const char *text; /* for people; never NULL */
	enum relation relation;
	/* Of struct check_value: the deciding operands, their sources, and the conditions'. */
	GArray *values;
	GPtrArray *other_names; /* of operands that have no value to show, such as pointers */

	bool has_range;
	int64_t low, high;
	GArray *set; /* of int64_t */
	bool has_bits;
	uint64_t bits; /* those at fault */
	GPtrArray *bit_names;
	const char *callee;
	GArray *callee_arguments; /* of struct check_value: the numbers among them */

	bool tested; /* by a branch, so it may have conditions; not so a failed callee or a table */
	GPtrArray *conditions; /* of struct check, without a frame: the earlier parts of a && b */
	GPtrArray *callers; /* of struct check: tests of a predicate's result, innermost first */

	struct frame frame; /* the deciding instruction; debug info may name an inlined function */
	bool branchless;
	GArray *arguments; /* of struct check_value: the numbers that the frame's symbol got */

	/* From debug info. */
	const char *file;
	int line;
	GArray *inlined; /* of struct source_position, innermost first */
	GArray *source; /* of struct source_line */

	json_t *saved; /* what it was read from, whose unknown keys are written again */
};

struct check *check__new(void);

/* "==", "outside" and so on, or NULL. */
const char *relation__name(enum relation relation);

/* These take NULL too. */
void check__free(struct check *check);
void check__clear(struct check **check);
#define check_auto __attribute__((cleanup(check__clear))) struct check

/* The value at @index, or NULL. */
const struct check_value *check__value(const struct check *check, size_t index);

/* Whether an operand, value, bit or callee of it or of its conditions has @word in its name. */
bool check__mentions(const struct check *check, const char *word);

/* Replaces "check" in @notes. Does nothing if @check is NULL. */
void check__write(const struct check *check, json_t *notes);

/* A new check from that key, or NULL if there is none. @notes may be NULL, or a stranger's. */
struct check *check__read(const json_t *notes);
