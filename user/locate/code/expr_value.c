/* Works out the values of expressions from what probes saw, forwards and backwards. */
#include "locate/code/expr.h"

#define MAX_DEPTH 12

bool condition__evaluate(enum condition condition, uint64_t a, uint64_t b, unsigned width,
			 bool *holds)
{
	int64_t signed_a = size__signed(a, width), signed_b = size__signed(b, width);

	a &= size__mask(width);
	b &= size__mask(width);
	switch (condition & ~1) {
	case COND_EQUAL:
		*holds = a == b;
		break;
	case COND_BELOW:
		*holds = a < b;
		break;
	case COND_ABOVE:
		*holds = a > b;
		break;
	case COND_LESS:
		*holds = signed_a < signed_b;
		break;
	case COND_GREATER:
		*holds = signed_a > signed_b;
		break;
	default:
		return false;
	}
	*holds ^= condition & 1;
	return true;
}

static uint64_t evaluate(enum expr_kind kind, uint64_t a, uint64_t b, unsigned size)
{
	unsigned count = b & (size == 8 ? 63 : 31);

	switch (kind) {
	case EXPR_NOT:
		return ~a;
	case EXPR_NEGATE:
		return -a;
	case EXPR_SWAP:
		return __builtin_bswap64(a) >> (64 - 8 * size);
	case EXPR_ADD:
		return a + b;
	case EXPR_SUBTRACT:
		return a - b;
	case EXPR_MULTIPLY:
		return a * b;
	case EXPR_AND:
		return a & b;
	case EXPR_OR:
		return a | b;
	case EXPR_XOR:
		return a ^ b;
	case EXPR_SHIFT_LEFT:
		return a << count;
	case EXPR_SHIFT_RIGHT:
		return a >> count;
	default:
		return size__signed(a, size) >> count;
	}
}

uint64_t expr_kind__evaluate(enum expr_kind kind, uint64_t a, uint64_t b, unsigned size)
{
	return evaluate(kind, a & size__mask(size), b, size) & size__mask(size);
}

static bool value_of(const struct expr *expr, unsigned size, uint64_t *value, unsigned depth);

static bool compute(const struct expr *expr, unsigned size, uint64_t *value, unsigned depth)
{
	uint64_t a, b = 0;
	bool holds;

	switch (expr->kind) {
	case EXPR_NARROW:
		return value_of(expr->a, size, value, depth);
	case EXPR_EXTEND:
		if (!value_of(expr->a, MIN(size, expr->width), &a, depth))
			return false;
		*value = size__signed(a, expr->width);
		return true;
	case EXPR_MERGE:
		return size <= expr->width && value_of(expr->b, size, value, depth);
	case EXPR_SELECT:
		return value_of(expr->test, 1, &a, depth) &&
		       value_of(a ? expr->a : expr->b, size, value, depth);
	case EXPR_COMPARE:
		if (!value_of(expr->a, expr->width, &a, depth) ||
		    !value_of(expr->b, expr->width, &b, depth) ||
		    !condition__evaluate(expr->condition, a, b, expr->width, &holds))
			return false;
		*value = holds;
		return true;
	default:
		if (expr->kind < EXPR_NOT || !value_of(expr->a, expr->size, &a, depth) ||
		    (expr->b && !value_of(expr->b, expr->size, &b, depth)))
			return false;
		*value = expr_kind__evaluate(expr->kind, a, b, expr->size);
		return true;
	}
}

static bool value_of(const struct expr *expr, unsigned size, uint64_t *value, unsigned depth)
{
	size = MIN(size, expr->size);
	if (expr->known >= size)
		*value = expr->value;
	else if (!depth || !compute(expr, size, value, depth - 1))
		return false;
	*value &= size__mask(size);
	return true;
}

bool expr__value(const struct expr *expr, unsigned size, uint64_t *value)
{
	return value_of(expr, size, value, MAX_DEPTH);
}

struct expr *expr__chosen(const struct expr *select)
{
	uint64_t holds;

	if (!expr__value(select->test, 1, &holds))
		return NULL;
	return holds ? select->a : select->b;
}

/* A side that differs from the result was not the one taken. */
static void learn_selection(struct expr *select, uint64_t value, unsigned size)
{
	struct expr *chosen;
	uint64_t side;

	if (expr__value(select->a, size, &side) && side != value)
		expr__learn(select->test, false, 1);
	else if (expr__value(select->b, size, &side) && side != value)
		expr__learn(select->test, true, 1);
	chosen = expr__chosen(select);
	if (chosen)
		expr__learn(chosen, value, size);
}

/* A side that is not so related to @right was not the one taken. */
static void learn_sides(struct expr *select, enum condition condition, uint64_t right,
			unsigned width)
{
	uint64_t left;
	bool would;

	for (; select && select->kind == EXPR_SELECT; select = expr__chosen(select))
		for (int side = 0; side < 2; side++)
			if (expr__value(side ? select->b : select->a, width, &left) &&
			    condition__evaluate(condition, left, right, width, &would) && !would)
				expr__learn(select->test, side, 1);
}

static void learn_comparison(struct expr *compare, bool holds)
{
	enum condition condition = compare->condition ^ !holds;
	struct expr *a = compare->a, *b = compare->b;
	uint64_t left, right;

	if (condition == COND_EQUAL && expr__value(a, compare->width, &left))
		expr__learn(b, left, compare->width);
	if (!expr__value(b, compare->width, &right))
		return;
	if (condition == COND_EQUAL)
		expr__learn(a, right, compare->width);
	learn_sides(a, condition, right, compare->width);
}

/* Addition, subtraction and exclusive or can be undone when one operand is known. */
static void learn_operands(struct expr *expr, uint64_t value, unsigned size)
{
	enum expr_kind kind = expr->kind;
	uint64_t other;

	if (expr__value(expr->b, size, &other))
		expr__learn(expr->a,
			    kind == EXPR_XOR ? value ^ other :
			    kind == EXPR_ADD ? value - other :
					       value + other,
			    size);
	else if (expr__value(expr->a, size, &other))
		expr__learn(expr->b,
			    kind == EXPR_XOR ? value ^ other :
			    kind == EXPR_ADD ? value - other :
					       other - value,
			    size);
}

void expr__learn(struct expr *expr, uint64_t value, unsigned size)
{
	size = MIN(size, expr->size);
	if (expr->known >= size)
		return;
	value &= size__mask(size);
	expr->value = value;
	expr->known = size;
	switch (expr->kind) {
	case EXPR_NARROW:
		expr__learn(expr->a, value, size);
		break;
	case EXPR_EXTEND:
		expr__learn(expr->a, value, MIN(size, expr->width));
		break;
	case EXPR_MERGE:
		expr__learn(expr->b, value, MIN(size, expr->width));
		break;
	case EXPR_NOT:
	case EXPR_NEGATE:
	case EXPR_SWAP:
		if (size == expr->size)
			expr__learn(expr->a, expr_kind__evaluate(expr->kind, value, 0, size), size);
		break;
	case EXPR_ADD:
	case EXPR_SUBTRACT:
	case EXPR_XOR:
		learn_operands(expr, value, size);
		break;
	case EXPR_COMPARE:
		learn_comparison(expr, value);
		break;
	case EXPR_SELECT:
		learn_selection(expr, value, size);
		break;
	default:
		break;
	}
}
