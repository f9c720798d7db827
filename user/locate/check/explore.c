/*
 * Follows every way on from a fork with only the constants known, until one returns something
 * that need not be a failure.
 */
#include "locate/check/explore.h"

#include "locate/code/ways.h"

#define MAX_SELECTIONS 8

struct search {
	struct ways ways;
	struct path *path;
	const struct goal *goal;
	const struct expr *test; /* of the fork */
	size_t fork;
};

static bool fails(const struct goal *goal, uint64_t result)
{
	bool holds = false;

	if (goal->error)
		return value__is_error(result);
	condition__evaluate(goal->condition, result, goal->constant, goal->width, &holds);
	return holds;
}

static struct expr *unwrap(const struct goal *goal, struct expr *expr)
{
	expr = expr__peel(expr);
	if (expr->kind == EXPR_MERGE && !goal->error && expr->width >= goal->width)
		return expr__peel(expr->b);
	return expr;
}

static bool must_fail(const struct goal *goal, struct expr *expr, unsigned depth)
{
	expr = unwrap(goal, expr);
	if (expr->kind == EXPR_SELECT)
		return depth && must_fail(goal, expr->a, depth - 1) &&
		       must_fail(goal, expr->b, depth - 1);
	return expr__is_constant(expr) && fails(goal, expr->value);
}

bool goal__must_fail(const struct goal *goal, struct expr *expr)
{
	return must_fail(goal, expr, MAX_SELECTIONS);
}

struct expr *goal__source(const struct goal *goal, struct expr *expr, struct expr **selection)
{
	*selection = NULL;
	for (expr = unwrap(goal, expr); expr->kind == EXPR_SELECT && expr__chosen(expr);
	     expr = unwrap(goal, expr__chosen(expr)))
		if (!goal__must_fail(goal, expr))
			*selection = expr;
	return expr;
}

/* A failure made before the fork stays one, unless the fork is about that very value. */
static bool is_failure(const struct ways *ways, struct expr *expr)
{
	const struct search *search = (const struct search *)ways;
	const struct goal *goal = search->goal;
	uint64_t value;

	if (goal__must_fail(goal, expr))
		return true;
	expr = unwrap(goal, expr);
	if (expr->kind == EXPR_SELECT)
		return expr->test->step < search->fork && expr__chosen(expr) &&
		       expr__mentions(search->path->result, expr->test) &&
		       !expr__mentions(search->test, expr->test) &&
		       is_failure(ways, expr__chosen(expr));
	if (expr->step >= search->fork || expr__mentions(search->test, expr))
		return false;
	return expr->kind == EXPR_CALL && goal->error && expr__value(expr, 4, &value) &&
	       value__is_error(value);
}

static bool may_succeed(struct ways *ways, struct machine *machine G_GNUC_UNUSED,
			struct expr *result)
{
	return !result || !is_failure(ways, result);
}

enum outlook path__explore(struct path *path, const struct goal *goal, size_t index,
			   const struct insn *start)
{
	const struct step *fork = path__step(path, index);
	struct search search = {
		{ path->code, is_failure, may_succeed }, path, goal, fork->test, index
	};
	enum ways_end end;

	path->pool.step = index;
	end = start ? ways__follow(&search.ways, fork->fork, start) : WAYS_STOPPED;
	return end == WAYS_STOPPED   ? OUTLOOK_MAY_SUCCEED :
	       end == WAYS_ALL_TRIED ? OUTLOOK_FAILS :
				       OUTLOOK_UNSURE;
}
