/*
 * Expressions: how a value on one path through a function came about, and what it was seen to be.
 * Every value is zero-extended from its size. Only constants fold; what a probe saw never does.
 */
#pragma once

#include "locate/code/code.h"

enum expr_kind {
	EXPR_CONSTANT,
	EXPR_UNKNOWN, /* somehow made from a, if that is set */
	EXPR_ENTRY, /* what register @number held when the function began */
	EXPR_GLOBAL, /* the address of @symbol */
	EXPR_CURRENT, /* the running task */
	EXPR_LOAD, /* from the address a */
	EXPR_CALL, /* the result of the call at @step, which may have been given a */
	EXPR_NARROW, /* the low bytes of a */
	EXPR_EXTEND, /* a, sign-extended from @width */
	EXPR_MERGE, /* a with its low @width bytes replaced by b */
	EXPR_NOT,
	EXPR_NEGATE,
	EXPR_SWAP,
	EXPR_ADD,
	EXPR_SUBTRACT,
	EXPR_MULTIPLY, /* a left shift by a constant too */
	EXPR_AND,
	EXPR_OR,
	EXPR_XOR,
	EXPR_SHIFT_LEFT,
	EXPR_SHIFT_RIGHT,
	EXPR_SHIFT_RIGHT_SIGNED,
	EXPR_COMPARE, /* 1 if a and b, @width bytes wide, are related by @condition, else 0 */
	EXPR_SELECT, /* test ? a : b */
};

struct expr {
	enum expr_kind kind;
	enum condition condition;
	uint8_t size; /* in bytes */
	uint8_t width;
	uint8_t known; /* how many low bytes of @value were seen */
	int number;
	uint64_t value;
	size_t step; /* of the path, where it was made */
	size_t flags_step; /* for a comparison, where its operands were compared */
	struct expr *a, *b, *test;
	const struct symbol *symbol;
};

/* Owns the expressions made from it. */
struct exprs {
	GPtrArray *all;
	size_t step; /* stamped on each new one */
};

void exprs__init(struct exprs *pool);
void exprs__clear(struct exprs *pool);

struct expr *expr__new(struct exprs *pool, enum expr_kind kind, unsigned size);
struct expr *expr__constant(struct exprs *pool, uint64_t value);
struct expr *expr__narrow(struct exprs *pool, struct expr *a, unsigned size);
struct expr *expr__extend(struct exprs *pool, struct expr *a, unsigned from, unsigned size);
struct expr *expr__merge(struct exprs *pool, struct expr *old, struct expr *low, unsigned width);
struct expr *expr__select(struct exprs *pool, struct expr *test, struct expr *a, struct expr *b);
struct expr *expr__compare(struct exprs *pool, enum condition condition, struct expr *a,
			   struct expr *b, unsigned width);

/* An operation from EXPR_NOT to EXPR_SHIFT_RIGHT_SIGNED. @b is NULL if it has one operand. */
struct expr *expr__apply(struct exprs *pool, enum expr_kind kind, struct expr *a, struct expr *b,
			 unsigned size);

static inline bool expr__is_constant(const struct expr *expr)
{
	return expr->kind == EXPR_CONSTANT;
}

static inline bool expr__is(const struct expr *expr, uint64_t value)
{
	return expr__is_constant(expr) && expr->value == value;
}

/* Whether @value is a negative errno as an int or as a long. */
static inline bool value__is_error(uint64_t value)
{
	return (uint32_t)value >= (uint32_t)-4095 && (!(value >> 32) || value >> 32 == UINT32_MAX);
}

/* @expr without the conversions around it. */
struct expr *expr__peel(struct expr *expr);

/* Splits an address into what it adds a constant to, and that constant. */
struct expr *expr__split(struct expr *address, int64_t *offset);

/* The global whose address is one of the things that @sum adds, or NULL. */
const struct symbol *expr__global_in(const struct expr *sum);

/* Whether both are made in the same way, as two loads of one field are. */
bool expr__same(const struct expr *a, const struct expr *b);

/* Whether @part occurs in @expr other than inside an address. */
bool expr__mentions(const struct expr *expr, const struct expr *part);

/* Whether @a and @b, @width bytes wide, are so related. False if only flags could tell. */
bool condition__evaluate(enum condition condition, uint64_t a, uint64_t b, unsigned width,
			 bool *holds);

/* The result of an operation from EXPR_NOT to EXPR_SHIFT_RIGHT_SIGNED. */
uint64_t expr_kind__evaluate(enum expr_kind kind, uint64_t a, uint64_t b, unsigned size);

/* The low @size bytes of its value, if they were seen or follow from what was. */
bool expr__value(const struct expr *expr, unsigned size, uint64_t *value);

/* Notes that the low @size bytes were seen to be @value, and what follows for the operands. */
void expr__learn(struct expr *expr, uint64_t value, unsigned size);

/* The side of a selection that was taken, or NULL if that is unknown. */
struct expr *expr__chosen(const struct expr *select);
