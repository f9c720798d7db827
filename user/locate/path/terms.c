/* Undoes the folding of ranges, sets, bit tests and compound conditions. */
#include "locate/path/terms.h"

#define MAX_DEPTH 12
#define MAX_LOAD_DISTANCE 3

struct reader {
	GArray *terms;
	struct path *path;
	struct plan *plan;
	unsigned depth;
};

static void read_test(struct reader *reader, struct expr *test);
static void read_comparison(struct reader *reader, struct term term);

static struct expr *constant(struct reader *reader, uint64_t value)
{
	return expr__constant(&reader->path->pool, value);
}

static bool is_equality(enum condition condition)
{
	return (condition & ~1) == COND_EQUAL;
}

static enum condition mirror(enum condition condition)
{
	static const enum condition mirrored[] = {
		COND_EQUAL, COND_NOT_EQUAL,	COND_ABOVE,   COND_BELOW_EQUAL,
		COND_BELOW, COND_ABOVE_EQUAL,	COND_GREATER, COND_LESS_EQUAL,
		COND_LESS,  COND_GREATER_EQUAL,
	};

	return mirrored[condition];
}

static struct term mirrored(struct term term)
{
	struct expr *left = term.left;

	term.left = term.right;
	term.right = left;
	term.condition = mirror(term.condition);
	return term;
}

/* Machine code keeps no order. A check most often reads "what was asked > the limit". */
static struct term in_source_order(struct term term)
{
	bool left_given = expr__peel(term.left)->kind == EXPR_ENTRY;
	bool right_given = expr__peel(term.right)->kind == EXPR_ENTRY;
	bool less = term.condition == COND_BELOW || term.condition == COND_BELOW_EQUAL ||
		    term.condition == COND_LESS || term.condition == COND_LESS_EQUAL;

	if (expr__is_constant(term.right) || expr__mentions(term.left, expr__peel(term.right)))
		return term;
	if (expr__is_constant(term.left) || expr__mentions(term.right, expr__peel(term.left)))
		return mirrored(term);
	if (left_given != right_given)
		return right_given ? mirrored(term) : term;
	if (is_equality(term.condition))
		less = expr__peel(term.right)->step < expr__peel(term.left)->step;
	return less ? mirrored(term) : term;
}

/* An unsigned `x < 1` or `x > 0` is a test for zero. */
static struct term against_zero(struct reader *reader, struct term term)
{
	if (expr__is(term.right, 0) && (term.condition & ~1) == COND_ABOVE) {
		term.condition = COND_NOT_EQUAL ^ (term.condition & 1);
	} else if (expr__is(term.right, 1) && (term.condition & ~1) == COND_BELOW) {
		term.condition = COND_EQUAL ^ (term.condition & 1);
		term.right = constant(reader, 0);
	}
	return term;
}

static bool is_boolean(struct expr *expr, unsigned depth)
{
	expr = expr__peel(expr);
	if (expr->kind == EXPR_SELECT)
		return expr__is_constant(expr->b) &&
		       (expr__is_constant(expr->a) ||
			(depth && expr->b->value <= 1 && is_boolean(expr->a, depth - 1)));
	return depth && expr->kind >= EXPR_AND && expr->kind <= EXPR_XOR &&
	       (is_boolean(expr->a, depth - 1) || is_boolean(expr->b, depth - 1));
}

static bool seen(struct reader *reader, struct expr *expr, unsigned width, uint64_t *value)
{
	if (expr__value(expr, width, value))
		return true;
	path__want(reader->path, reader->plan, expr);
	return false;
}

static void read_truth(struct reader *reader, struct term term, struct expr *expr, bool truth)
{
	struct expr *bare = expr__peel(expr);

	/*
	 * Two `if`s may have become one `(a | b) != 0`, and only the loads tell their lines apart.
	 */
	if (bare->kind == EXPR_LOAD && term.step - bare->step <= MAX_LOAD_DISTANCE)
		term.step = bare->step;
	term.left = expr;
	term.right = constant(reader, 0);
	term.condition = truth ? COND_NOT_EQUAL : COND_EQUAL;
	expr__learn(
		expr__compare(&reader->path->pool, term.condition, expr, term.right, term.width),
		true, 1);
	read_comparison(reader, term);
}

/* Says of each of @a and @b whether it was zero. */
static bool read_both(struct reader *reader, struct term term, struct expr *a, struct expr *b)
{
	uint64_t first, second;
	bool known = seen(reader, a, term.width, &first);

	if (!seen(reader, b, term.width, &second) || !known)
		return false;
	read_truth(reader, term, a, first);
	read_truth(reader, term, b, second);
	return true;
}

/* `a && b` and `a || b` without branches. One operand is enough for a false && or a true ||. */
static bool read_logic(struct reader *reader, struct term term, struct expr *logic)
{
	bool truth = term.condition == COND_NOT_EQUAL;
	bool swap = expr__peel(logic->b)->step < expr__peel(logic->a)->step;
	struct expr *a = swap ? logic->b : logic->a, *b = swap ? logic->a : logic->b;
	uint64_t value;

	if (logic->kind == EXPR_XOR)
		return read_both(reader, term, a, b);
	if (truth == (logic->kind == EXPR_AND)) {
		read_truth(reader, term, a, truth);
		read_truth(reader, term, b, truth);
		return true;
	}
	if (!seen(reader, a, term.width, &value)) {
		path__want(reader->path, reader->plan, b);
		return false;
	}
	read_truth(reader, term, !value == !truth ? a : b, truth);
	return true;
}

/* Whether @term would have been false had @select taken its other side, as in `a && b`. */
static bool needs_choice(struct term term, const struct expr *select, struct expr *chosen)
{
	const struct expr *other = chosen == select->a ? select->b : select->a;
	bool holds;

	return is_boolean(chosen, MAX_DEPTH) && expr__is_constant(other) &&
	       condition__evaluate(term.condition, other->value, term.right->value, term.width,
				   &holds) &&
	       !holds;
}

static bool read_selection(struct reader *reader, struct term term, struct expr *select)
{
	struct expr *chosen = expr__chosen(select);

	if (!chosen) {
		path__want(reader->path, reader->plan, select);
		return false;
	}
	if (expr__is_constant(chosen) || needs_choice(term, select, chosen))
		read_test(reader, select->test);
	if (!expr__is_constant(chosen)) {
		term.left = expr__narrow(&reader->path->pool, chosen, term.width);
		read_comparison(reader, term);
	}
	return true;
}

static bool add_term(struct reader *reader, struct term term, enum term_kind kind,
		     struct expr *left, struct expr *right)
{
	term.kind = kind;
	term.left = left;
	term.right = right;
	g_array_append_val(reader->terms, term);
	return true;
}

/* `1 << n` tested against a constant, or that constant shifted down by n: n is in a set. */
static bool read_set(struct reader *reader, struct term term, struct expr *a, struct expr *b)
{
	struct expr *shift = expr__peel(a);

	if (!expr__is_constant(b) || !shift->a || !expr__is_constant(shift->a))
		return false;
	if (shift->kind == EXPR_SHIFT_LEFT && shift->a->value == 1)
		term.low = b->value;
	else if (shift->kind == EXPR_SHIFT_RIGHT && b->value == 1)
		term.low = shift->a->value;
	else
		return false;
	term.holds = term.condition == COND_NOT_EQUAL;
	if (term.low >> 63) {
		term.low = ~term.low;
		term.holds = !term.holds;
	}
	term.width = shift->b->size;
	return add_term(reader, term, TERM_SET, shift->b, NULL);
}

/*
 * With an and-not instruction, `(given & required) != required` and `given & ~allowed` look the
 * same. What was given is an argument, and the bits for it are a later one or come from a table.
 */
static bool is_given(struct expr *given, struct expr *bits)
{
	given = expr__peel(given);
	bits = expr__peel(bits);
	if (given->kind != EXPR_ENTRY)
		return false;
	return bits->kind == EXPR_ENTRY ? given->number < bits->number :
					  bits->kind == EXPR_LOAD && expr__global_in(bits->a);
}

/* @bits has some that @inverted lacks. */
static bool read_and_not(struct reader *reader, struct term term, struct expr *bits,
			 struct expr *inverted)
{
	if (expr__is_constant(bits) || is_given(inverted, bits))
		return add_term(reader, term, TERM_LACKS, inverted, bits);
	return add_term(reader, term, TERM_EXCEEDS, bits, inverted);
}

/* (@a & @b) compared with zero. */
static bool read_bits(struct reader *reader, struct term term, struct expr *a, struct expr *b)
{
	bool any = term.condition == COND_NOT_EQUAL;
	struct expr *bare = expr__peel(a);

	if (read_set(reader, term, a, b))
		return true;
	if (bare->kind == EXPR_OR && expr__is_constant(bare->b) && expr__is_constant(b) &&
	    !(bare->b->value & b->value))
		return read_bits(reader, term, bare->a, b);
	/* `!flag` */
	if (bare->kind == EXPR_XOR && expr__is(bare->b, 1) && expr__is(b, 1)) {
		term.condition ^= 1;
		return read_bits(reader, term, bare->a, b);
	}
	if (bare->kind == EXPR_SHIFT_RIGHT && expr__is_constant(bare->b) && expr__is_constant(b)) {
		term.width = bare->size;
		return read_bits(reader, term, bare->a,
				 constant(reader, b->value << (bare->b->value & 63)));
	}
	if (bare->kind == EXPR_SHIFT_RIGHT && expr__is(b, 1)) {
		term.width = bare->size;
		return read_bits(
			reader, term, bare->a,
			expr__apply(&reader->path->pool, EXPR_SHIFT_LEFT, b, bare->b, bare->size));
	}
	if (any && bare->kind == EXPR_NOT)
		return read_and_not(reader, term, b, bare->a);
	if (any && expr__peel(b)->kind == EXPR_NOT)
		return read_and_not(reader, term, a, expr__peel(b)->a);
	if (bare->kind == EXPR_NOT && expr__is_constant(b))
		return add_term(reader, term, TERM_HAS, bare->a, b);
	return add_term(reader, term, any ? TERM_HAS : TERM_LACKS, a, b);
}

/* (x & required) compared with required. */
static bool read_required(struct reader *reader, struct term term, struct expr *masked,
			  struct expr *required)
{
	enum term_kind kind = term.condition == COND_EQUAL ? TERM_HAS : TERM_LACKS;

	masked = expr__peel(masked);
	if (masked->kind != EXPR_AND)
		return false;
	if (expr__same(expr__peel(masked->b), expr__peel(required)))
		return add_term(reader, term, kind, masked->a, required);
	if (expr__same(expr__peel(masked->a), expr__peel(required)))
		return add_term(reader, term, kind, masked->b, required);
	return false;
}

/* The sign of a value that was shifted up or cut short is one of its bits. */
static bool read_sign(struct reader *reader, struct term term)
{
	struct expr *left = term.left;
	uint64_t bit = 1ULL << (8 * term.width - 1);

	if (left->kind == EXPR_MULTIPLY && expr__is_constant(left->b) &&
	    __builtin_popcountll(left->b->value) == 1)
		bit /= left->b->value;
	else if (left->kind != EXPR_NARROW || term.width >= 4)
		return false;
	return add_term(reader, term, term.condition == COND_LESS ? TERM_HAS : TERM_LACKS, left->a,
			constant(reader, bit));
}

/*
 * `x % d == r` becomes a multiplication by the inverse of d's odd part, a rotation for the rest of
 * d, and a comparison with the largest quotient. The observed value must bear that reading out.
 */
static bool read_remainder(struct reader *reader, struct term term)
{
	uint64_t mask = size__mask(term.width), odd, value, bias = 0;
	uint64_t bound = term.right->value - ((term.condition & ~1) == COND_BELOW);
	struct expr *product = expr__peel(term.left);

	if (product->kind == EXPR_UNKNOWN && product->a)
		product = expr__peel(product->a);
	if (product->kind == EXPR_ADD && expr__is_constant(product->b)) {
		bias = product->b->value;
		product = expr__peel(product->a);
	}
	if (product->kind != EXPR_MULTIPLY || !expr__is_constant(product->b) || !bound ||
	    bound > mask / 3)
		return false;
	term.low = mask / bound;
	odd = term.low >> __builtin_ctzll(term.low);
	term.high = -bias * odd & mask;
	term.holds = term.condition == COND_BELOW || term.condition == COND_BELOW_EQUAL;
	if ((odd * product->b->value & mask) != 1 || term.high >= term.low ||
	    !seen(reader, product->a, term.width, &value) ||
	    (value % term.low == term.high) != term.holds)
		return false;
	return add_term(reader, term, TERM_REMAINDER, product->a, NULL);
}

/* `x - low <= high - low`, unsigned. */
static bool read_range(struct reader *reader, struct term term, struct expr *sum)
{
	uint64_t mask = size__mask(term.width), bound = term.right->value;
	bool below = term.condition == COND_BELOW || term.condition == COND_BELOW_EQUAL;

	bound -= (term.condition & ~1) == COND_BELOW;
	term.low = -sum->b->value & mask;
	term.high = (term.low + bound) & mask;
	term.holds = below;
	if (term.high < term.low &&
	    size__signed(term.high, term.width) < size__signed(term.low, term.width)) {
		uint64_t low = term.high + 1;

		term.high = term.low - 1;
		term.low = low;
		term.holds = !below;
	}
	return add_term(reader, term, TERM_RANGE,
			expr__narrow(&reader->path->pool, sum->a, term.width), NULL);
}

static bool read_equality(struct reader *reader, struct term term)
{
	struct expr *left = expr__peel(term.left);
	bool by_constant = left->b && expr__is_constant(left->b);

	if (by_constant && expr__is_constant(term.right) &&
	    (left->kind == EXPR_ADD || left->kind == EXPR_XOR)) {
		enum expr_kind undo = left->kind == EXPR_ADD ? EXPR_SUBTRACT : EXPR_XOR;

		term.width = MIN(term.width, left->size);
		term.left = expr__narrow(&reader->path->pool, left->a, term.width);
		term.right = constant(reader, expr_kind__evaluate(undo, term.right->value,
								  left->b->value, term.width));
		read_comparison(reader, term);
		return true;
	}
	if (!expr__is(term.right, 0))
		return read_required(reader, term, term.left, term.right) ||
		       read_required(reader, term, term.right, term.left);
	if (left->kind >= EXPR_AND && left->kind <= EXPR_XOR && !by_constant &&
	    (left->kind == EXPR_OR || is_boolean(left, MAX_DEPTH)))
		return read_logic(reader, term, left);
	if (left->kind == EXPR_SUBTRACT || left->kind == EXPR_XOR) {
		term.left = left->a;
		term.right = left->b;
		read_comparison(reader, term);
		return true;
	}
	if (left->kind == EXPR_AND && expr__is(left->b, 1) &&
	    (is_boolean(left->a, MAX_DEPTH) || expr__peel(left->a)->kind == EXPR_CALL)) {
		term.width = 1;
		term.left = expr__narrow(&reader->path->pool, left->a, 1);
		read_comparison(reader, term);
		return true;
	}
	if (left->kind == EXPR_SHIFT_RIGHT && by_constant)
		return read_bits(reader, term, left,
				 constant(reader, size__mask(left->size) >> (left->b->value & 63)));
	return left->kind == EXPR_AND && read_bits(reader, term, left->a, left->b);
}

static bool read_special(struct reader *reader, struct term term)
{
	struct expr *left = expr__peel(term.left);
	bool fixed = expr__is_constant(term.right);

	if (left->kind == EXPR_SELECT && fixed)
		return read_selection(reader, term, left);
	if (!fixed && term.width == 1 &&
	    (is_boolean(left, MAX_DEPTH) || is_boolean(term.right, MAX_DEPTH)))
		return read_both(reader, term, term.left, term.right);
	if (is_equality(term.condition))
		return read_equality(reader, term);
	if ((term.condition & ~1) == COND_LESS && expr__is(term.right, 0))
		return read_sign(reader, term);
	if (fixed && term.condition < COND_LESS && read_remainder(reader, term))
		return true;
	if (fixed && term.condition < COND_LESS && left->kind == EXPR_ADD &&
	    left->size >= term.width && expr__is_constant(left->b) &&
	    size__signed(left->b->value, term.width) < 0)
		return read_range(reader, term, left);
	return false;
}

static void read_comparison(struct reader *reader, struct term term)
{
	term = against_zero(reader, in_source_order(term));
	reader->depth++;
	if (reader->depth > MAX_DEPTH || !read_special(reader, term))
		add_term(reader, term, TERM_COMPARE, term.left, term.right);
	reader->depth--;
}

static void read_test(struct reader *reader, struct expr *test)
{
	bool branches = path__step(reader->path, test->step)->insn->kind == INSN_BRANCH;
	struct term term = { .step = branches ? test->step : test->flags_step };
	uint64_t holds;

	if (test->kind != EXPR_COMPARE || !seen(reader, test, 1, &holds)) {
		add_term(reader, term, TERM_OPAQUE, NULL, NULL);
		return;
	}
	reader->path->pool.step = test->step;
	term.condition = test->condition ^ !holds;
	term.left = test->a;
	term.right = test->b;
	term.width = test->width;
	read_comparison(reader, term);
}

void terms__append(GArray *terms, struct path *path, struct plan *plan, struct expr *test)
{
	read_test(&(struct reader){ terms, path, plan, 0 }, test);
}
