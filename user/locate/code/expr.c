/* Builds expressions, folding constants and undoing the compiler's arithmetic tricks. */
#include "locate/code/expr.h"

/* Loops make expressions that are deep and share parts, so every walk over one is bounded. */
#define MAX_DEPTH 10

void exprs__init(struct exprs *pool)
{
	*pool = (struct exprs){ .all = g_ptr_array_new_with_free_func(g_free) };
}

void exprs__clear(struct exprs *pool)
{
	g_ptr_array_unref(pool->all);
}

struct expr *expr__new(struct exprs *pool, enum expr_kind kind, unsigned size)
{
	struct expr *expr = g_new0(struct expr, 1);

	expr->kind = kind;
	expr->size = CLAMP(size, 1, 8);
	expr->step = expr->flags_step = pool->step;
	g_ptr_array_add(pool->all, expr);
	return expr;
}

static struct expr *join(struct exprs *pool, enum expr_kind kind, struct expr *a, struct expr *b,
			 unsigned size)
{
	struct expr *expr = expr__new(pool, kind, size);

	expr->a = a;
	expr->b = b;
	return expr;
}

struct expr *expr__constant(struct exprs *pool, uint64_t value)
{
	struct expr *expr = expr__new(pool, EXPR_CONSTANT, 1);

	while (value & ~size__mask(expr->size))
		expr->size *= 2;
	expr->value = value;
	expr->known = 8;
	return expr;
}

static bool selects_constants(const struct expr *expr)
{
	return expr->kind == EXPR_SELECT && expr__is_constant(expr->a) &&
	       expr__is_constant(expr->b);
}

struct expr *expr__select(struct exprs *pool, struct expr *test, struct expr *a, struct expr *b)
{
	struct expr *expr;

	if (expr__is_constant(test))
		return test->value ? a : b;
	if (a == b || (expr__is_constant(a) && expr__is(b, a->value)))
		return a;
	expr = join(pool, EXPR_SELECT, a, b, MAX(a->size, b->size));
	expr->test = test;
	return expr;
}

struct expr *expr__narrow(struct exprs *pool, struct expr *a, unsigned size)
{
	if (a->size <= size)
		return a;
	if (expr__is_constant(a))
		return expr__constant(pool, a->value & size__mask(size));
	if (a->kind == EXPR_NARROW || (a->kind == EXPR_EXTEND && a->width >= size))
		return expr__narrow(pool, a->a, size);
	if (a->kind == EXPR_MERGE && a->width >= size)
		return expr__narrow(pool, a->b, size);
	if (selects_constants(a))
		return expr__select(pool, a->test, expr__narrow(pool, a->a, size),
				    expr__narrow(pool, a->b, size));
	return join(pool, EXPR_NARROW, a, NULL, size);
}

struct expr *expr__extend(struct exprs *pool, struct expr *a, unsigned from, unsigned size)
{
	struct expr *expr;

	a = expr__narrow(pool, a, from);
	if (a->size < from || from >= size)
		return a;
	if (expr__is_constant(a))
		return expr__constant(pool, size__signed(a->value, from) & size__mask(size));
	if (selects_constants(a))
		return expr__select(pool, a->test, expr__extend(pool, a->a, from, size),
				    expr__extend(pool, a->b, from, size));
	expr = join(pool, EXPR_EXTEND, a, NULL, size);
	expr->width = from;
	return expr;
}

struct expr *expr__merge(struct exprs *pool, struct expr *old, struct expr *low, unsigned width)
{
	struct expr *expr;

	if (old->size <= width)
		return low;
	if (expr__is_constant(old))
		return expr__apply(pool, EXPR_OR, low,
				   expr__constant(pool, old->value & ~size__mask(width)), 8);
	expr = join(pool, EXPR_MERGE, old, low, old->size);
	expr->width = width;
	return expr;
}

struct expr *expr__compare(struct exprs *pool, enum condition condition, struct expr *a,
			   struct expr *b, unsigned width)
{
	struct expr *expr;
	bool holds, other;

	a = expr__narrow(pool, a, width);
	b = expr__narrow(pool, b, width);
	/* A CPU without narrow comparisons extends the values first. */
	if (condition < COND_LESS && !selects_constants(a))
		width = MAX(a->size, b->size);
	if (expr__is_constant(b) && expr__is_constant(a) &&
	    condition__evaluate(condition, a->value, b->value, width, &holds))
		return expr__constant(pool, holds);
	if (expr__is_constant(b) && selects_constants(a) &&
	    condition__evaluate(condition, a->a->value, b->value, width, &holds) &&
	    condition__evaluate(condition, a->b->value, b->value, width, &other) && holds == other)
		return expr__constant(pool, holds);
	expr = join(pool, EXPR_COMPARE, a, b, 1);
	expr->condition = condition;
	expr->width = width;
	return expr;
}

static bool commutes(enum expr_kind kind)
{
	return kind == EXPR_ADD || (kind >= EXPR_MULTIPLY && kind <= EXPR_XOR);
}

/* @set where the condition holds, else 0. */
static struct expr *flag(struct exprs *pool, enum condition condition, struct expr *a,
			 unsigned size, uint64_t set)
{
	struct expr *zero = expr__constant(pool, 0);

	return expr__select(pool, expr__compare(pool, condition, a, zero, size),
			    expr__constant(pool, set & size__mask(size)), zero);
}

static bool is_one_bit(const struct expr *expr)
{
	if (expr->kind == EXPR_SHIFT_RIGHT)
		return expr__is(expr->b, 8 * expr->size - 1);
	return expr->kind == EXPR_AND && expr__is_constant(expr->b) &&
	       !(expr->b->value & (expr->b->value - 1));
}

/* Branch-free code makes an errno by spreading or scaling one bit: that is a selection. */
static struct expr *fold_bit(struct exprs *pool, enum expr_kind kind, struct expr *a,
			     const struct expr *b, unsigned size)
{
	uint64_t bit;

	if (kind == EXPR_SHIFT_RIGHT_SIGNED && expr__is(b, 8 * size - 1))
		return flag(pool, COND_LESS, a, size, UINT64_MAX);
	if (!is_one_bit(expr__peel(a)))
		return NULL;
	bit = expr__peel(a)->kind == EXPR_AND ? expr__peel(a)->b->value : 1;
	if (kind == EXPR_NEGATE)
		return flag(pool, COND_NOT_EQUAL, a, size, -bit);
	if (!b || !expr__is_constant(b) || size__signed(b->value, size) >= 0)
		return NULL;
	if (kind == EXPR_MULTIPLY || kind == EXPR_ADD) {
		struct expr *set = flag(pool, COND_NOT_EQUAL, a, size, bit);

		return expr__apply(pool, kind, set, expr__constant(pool, b->value), size);
	}
	return NULL;
}

/* @expr as a multiple of something. */
static struct expr *factor(struct expr *expr, unsigned size, uint64_t *times)
{
	bool scaled =
		expr->kind == EXPR_MULTIPLY && expr->size == size && expr__is_constant(expr->b);

	*times = scaled ? expr->b->value : 1;
	return scaled ? expr->a : expr;
}

/* Multiplications are built from additions and shifts, and constants are added early. */
static struct expr *fold_sum(struct exprs *pool, enum expr_kind kind, struct expr *a,
			     struct expr *b, unsigned size)
{
	uint64_t left, right;
	struct expr *unit = factor(a, size, &left);

	if (unit == factor(b, size, &right))
		return expr__apply(pool, EXPR_MULTIPLY, unit,
				   expr__constant(pool, expr_kind__evaluate(kind, left, right, 8)),
				   size);
	if (kind == EXPR_ADD && a->kind == EXPR_ADD && a->size == size && expr__is_constant(a->b))
		return expr__apply(pool, kind, expr__apply(pool, kind, a->a, b, size), a->b, size);
	if (kind == EXPR_ADD && b->kind == EXPR_ADD && b->size == size && expr__is_constant(b->b))
		return expr__apply(pool, kind, expr__apply(pool, kind, a, b->a, size), b->b, size);
	return NULL;
}

static struct expr *fold_constant_operand(struct exprs *pool, enum expr_kind kind, struct expr *a,
					  struct expr *b, unsigned size)
{
	uint64_t value = b->value, all = size__mask(size);

	if (kind == EXPR_SUBTRACT)
		return expr__apply(pool, EXPR_ADD, a, expr__constant(pool, -value), size);
	if (kind == EXPR_SHIFT_LEFT)
		return expr__apply(pool, EXPR_MULTIPLY, a,
				   expr__constant(pool, 1ULL << (value & 63)), size);
	if (kind == EXPR_OR && value == all)
		return b;
	if (!value)
		return kind == EXPR_AND || kind == EXPR_MULTIPLY ? b : a;
	if ((kind == EXPR_MULTIPLY && value == 1) || (kind == EXPR_AND && value == all))
		return a;
	if (commutes(kind) && a->kind == kind && a->size == size && expr__is_constant(a->b)) {
		value = expr_kind__evaluate(kind, a->b->value, value, size);
		return expr__apply(pool, kind, a->a, expr__constant(pool, value), size);
	}
	if (kind == EXPR_AND && value <= UINT8_MAX && expr__peel(a)->kind == EXPR_MERGE)
		return expr__apply(pool, kind, expr__narrow(pool, a, 1), b, size);
	return NULL;
}

/* Moves an operation with a constant into both sides of a selection of constants. */
static struct expr *fold_selection(struct exprs *pool, enum expr_kind kind, struct expr *a,
				   struct expr *b, unsigned size)
{
	if (selects_constants(a) && (!b || expr__is_constant(b)))
		return expr__select(pool, a->test, expr__apply(pool, kind, a->a, b, size),
				    expr__apply(pool, kind, a->b, b, size));
	if (b && selects_constants(b) && expr__is_constant(a))
		return expr__select(pool, b->test, expr__apply(pool, kind, a, b->a, size),
				    expr__apply(pool, kind, a, b->b, size));
	return NULL;
}

/* Logic on setcc results is done at full width, though only the low byte means anything. */
static struct expr *fold_merged(struct exprs *pool, enum expr_kind kind, struct expr *a,
				struct expr *b, unsigned size)
{
	bool merged = expr__peel(a)->kind == EXPR_MERGE || expr__peel(b)->kind == EXPR_MERGE;
	struct expr *low;

	if (size == 1 || !merged || kind < EXPR_AND || kind > EXPR_XOR)
		return NULL;
	low = expr__apply(pool, kind, a, b, 1);
	return expr__merge(pool, join(pool, kind, a, b, size), low, 1);
}

struct expr *expr__apply(struct exprs *pool, enum expr_kind kind, struct expr *a, struct expr *b,
			 unsigned size)
{
	struct expr *folded;

	if (a == b && (kind == EXPR_XOR || kind == EXPR_SUBTRACT))
		return expr__constant(pool, 0);
	if (a == b && (kind == EXPR_AND || kind == EXPR_OR))
		return expr__narrow(pool, a, size);
	a = expr__narrow(pool, a, size);
	b = b ? expr__narrow(pool, b, size) : NULL;
	if (expr__is_constant(a) && (!b || expr__is_constant(b)))
		return expr__constant(pool,
				      expr_kind__evaluate(kind, a->value, b ? b->value : 0, size));
	if (b && expr__is_constant(a) && commutes(kind))
		return expr__apply(pool, kind, b, a, size);

	folded = fold_selection(pool, kind, a, b, size) ?: fold_bit(pool, kind, a, b, size);
	if (!folded && b && expr__is_constant(b))
		folded = fold_constant_operand(pool, kind, a, b, size);
	else if (!folded && b && (kind == EXPR_ADD || kind == EXPR_SUBTRACT))
		folded = fold_sum(pool, kind, a, b, size);
	if (!folded && b)
		folded = fold_merged(pool, kind, a, b, size);
	return folded ?: join(pool, kind, a, b, size);
}

struct expr *expr__peel(struct expr *expr)
{
	while (expr->kind == EXPR_NARROW || expr->kind == EXPR_EXTEND)
		expr = expr->a;
	return expr;
}

struct expr *expr__split(struct expr *address, int64_t *offset)
{
	bool adds =
		address->kind == EXPR_ADD && address->size == 8 && expr__is_constant(address->b);

	*offset = adds ? (int64_t)address->b->value : 0;
	return adds ? address->a : address;
}

static const struct symbol *global_in(const struct expr *sum, unsigned depth)
{
	if (sum->kind == EXPR_GLOBAL)
		return sum->symbol;
	if (sum->kind != EXPR_ADD || !depth)
		return NULL;
	return global_in(sum->a, depth - 1) ?: global_in(sum->b, depth - 1);
}

const struct symbol *expr__global_in(const struct expr *sum)
{
	return global_in(sum, MAX_DEPTH);
}

static bool same(const struct expr *a, const struct expr *b, unsigned depth)
{
	if (a == b)
		return true;
	if (!a || !b || !depth || a->kind != b->kind || a->size != b->size)
		return false;
	switch (a->kind) {
	case EXPR_CONSTANT:
		return a->value == b->value;
	case EXPR_GLOBAL:
		return a->symbol == b->symbol;
	case EXPR_UNKNOWN:
	case EXPR_ENTRY:
	case EXPR_CALL:
	case EXPR_COMPARE:
	case EXPR_SELECT:
		return false;
	default:
		return same(a->a, b->a, depth - 1) && same(a->b, b->b, depth - 1);
	}
}

bool expr__same(const struct expr *a, const struct expr *b)
{
	return same(a, b, MAX_DEPTH);
}

static bool mentions(const struct expr *expr, const struct expr *part, unsigned depth)
{
	if (!expr || !depth)
		return false;
	if (expr__same(expr, part))
		return true;
	return expr->kind != EXPR_LOAD &&
	       (mentions(expr->a, part, depth - 1) || mentions(expr->b, part, depth - 1) ||
		mentions(expr->test, part, depth - 1));
}

bool expr__mentions(const struct expr *expr, const struct expr *part)
{
	return mentions(expr, part, MAX_DEPTH);
}
