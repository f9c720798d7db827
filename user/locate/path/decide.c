/*
 * The deciding branch is the last one on the path whose other side could still have succeeded.
 * That rules out clean-up, debug prints and later tests of the error, whose sides all fail.
 */
#include "locate/path/decide.h"

#include "locate/code/ways.h"

/* How far two ways are followed to see whether they join. */
#define MAX_STRAIGHT 12
#define MAX_SELECTIONS 8

/* For a way to success from the side of a fork that was not taken. */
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

/* Whether @expr is bound to be a failure, whatever the values that it is made from. */
static bool goal__must_fail(const struct goal *goal, struct expr *expr)
{
	return must_fail(goal, expr, MAX_SELECTIONS);
}

/* @expr without conversions, and with each selection replaced by the side that was taken. */
static struct expr *goal__source(const struct goal *goal, struct expr *expr,
				 struct expr **selection)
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

static struct decision unknown(const char *doubt, struct expr *subject)
{
	return (struct decision){ .kind = DECISION_UNKNOWN, .doubt = doubt, .subject = subject };
}

static const struct insn *taken_side(const struct path *path, size_t index)
{
	return index + 1 < path->steps->len ? path__step(path, index + 1)->insn : NULL;
}

static const struct insn *other_side(const struct path *path, size_t index)
{
	const struct insn *insn = path__step(path, index)->insn;
	const struct insn *next = code__next(path->code, insn);

	return taken_side(path, index) == next ? code__at(path->code, insn->target) : next;
}

/* A search for any way to an instruction. No value is looked at. */
struct route {
	const struct insn *barrier; /* where a way ends */
	const struct insn *to; /* or NULL for any exit, and any write to one of @registers */
	uint32_t registers;
	uint64_t callee; /* if not 0, only a call of this function counts, in place of those */
	bool found;
};

static void follow_route(void *context, const struct insn *insn, bool leaves, uint64_t *open)
{
	struct route *route = context;

	*open &= insn != route->barrier;
	if (route->callee)
		route->found |= *open && insn->target == route->callee;
	else if (route->to)
		route->found |= *open && insn == route->to;
	else
		route->found |= *open && (leaves || insn->kind == INSN_RETURN ||
					  insn->writes & route->registers);
}

static bool has_route(const struct code *code, const struct insn *start, struct route route)
{
	code__propagate(code, start, &(uint64_t){ 1 }, 1, follow_route, &route);
	return route.found;
}

static bool other_side_has_route(const struct path *path, size_t index, struct route route)
{
	const struct insn *fork = path__step(path, index)->insn;
	g_autoptr(GPtrArray) table = code__targets(path->code, fork);

	if (fork->kind == INSN_BRANCH)
		return other_side(path, index) ?
			       has_route(path->code, other_side(path, index), route) :
			       !route.to;
	for_each_pointer(const struct insn, target, table)
		if (target != taken_side(path, index) && has_route(path->code, target, route))
			return true;
	return false;
}

/* The function that @call passes a status to, if other calls of it can pass another. Else 0. */
static uint64_t completer_of(const struct code *code, const struct insn *call)
{
	for (const struct insn *other = code->insns; other < code->insns + code->count; other++)
		if (other != call && other->target == call->target)
			return call->target;
	return 0;
}

/* Whether another side of the fork @index can leave the status unset, or set another. */
static bool can_spare(const struct path *path, const struct goal *goal, size_t index)
{
	struct route route = { goal->makes->insn };

	if (path__step(path, index) > goal->makes) {
		route = (struct route){ goal->sets->insn, .registers = goal->makes->insn->writes };
	} else {
		/* Error handling may complete only some kinds of request, and that test is not why
		 * one failed. */
		route.callee = completer_of(path->code, goal->sets->insn);
	}
	return other_side_has_route(path, index, route);
}

/* WAYS_STOPPED if another side of the fork @index may succeed, as a tail call may. */
static enum ways_end try_other_sides(struct path *path, const struct goal *goal, size_t index)
{
	const struct step *fork = path__step(path, index);
	struct search search = {
		{ path->code, is_failure, may_succeed }, path, goal, fork->test, index
	};
	g_autoptr(GPtrArray) table = code__targets(path->code, fork->insn);
	enum ways_end end = WAYS_ALL_TRIED;

	if (goal->sets)
		return can_spare(path, goal, index) ? WAYS_STOPPED : WAYS_ALL_TRIED;
	path->pool.step = index;
	if (fork->insn->kind == INSN_BRANCH)
		return other_side(path, index) ?
			       ways__follow(&search.ways, fork->fork, other_side(path, index)) :
			       WAYS_STOPPED;
	for (guint i = 0; i < table->len && end == WAYS_ALL_TRIED; i++)
		if (table->pdata[i] != taken_side(path, index))
			end = ways__follow(&search.ways, fork->fork, table->pdata[i]);
	return end;
}

static const struct insn *straight_on(const struct code *code, const struct insn *insn)
{
	if (insn->kind == INSN_JUMP)
		return code__at(code, insn->target);
	if (insn->kind == INSN_BRANCH || insn->kind == INSN_CALL || insn->kind == INSN_RETURN)
		return NULL;
	return code__next(code, insn);
}

/* Compilers copy a short way out, so two that only return count as one. */
static bool ways_join(const struct code *code, const struct insn *a, const struct insn *b)
{
	for (int i = 0; a && i < MAX_STRAIGHT; i++, a = straight_on(code, a)) {
		const struct insn *insn = b;

		for (int j = 0; insn && j < MAX_STRAIGHT; j++, insn = straight_on(code, insn))
			if (insn == a || (insn->kind == INSN_RETURN && a->kind == INSN_RETURN))
				return true;
	}
	return false;
}

static bool tests_same_value(struct expr *a, struct expr *b)
{
	return a->kind == EXPR_COMPARE && b->kind == EXPR_COMPARE && expr__is_constant(a->b) &&
	       expr__is_constant(b->b) && expr__same(expr__peel(a->a), expr__peel(b->a));
}

static bool is_repeated(const struct path *path, const struct decision *decision,
			const struct insn *insn)
{
	for (size_t i = 0; i < decision->test_count; i++)
		if (path__step(path, decision->tests[i]->step)->insn == insn)
			return true;
	return false;
}

/* In `a && b`, and in a switch, the earlier tests escape to the same place as the last one. */
static struct decision with_earlier_tests(struct path *path, const struct goal *goal,
					  struct expr *test, size_t index,
					  const struct insn *escape)
{
	struct decision decision = { .kind = DECISION_TESTS, .test_count = 1, .tests = { test } };

	while (index-- > path->gap && decision.test_count < DECISION_MAX_TESTS) {
		const struct step *step = path__step(path, index);

		if (!step->fork)
			continue;
		if (!step->test || is_repeated(path, &decision, step->insn) ||
		    !(tests_same_value(step->test, test) ||
		      ways_join(path->code, other_side(path, index), escape)) ||
		    try_other_sides(path, goal, index) != WAYS_STOPPED)
			break;
		decision.tests[decision.test_count++] = step->test;
	}
	return decision;
}

/* What a load from a global table is indexed by, or NULL if @expr is no such load. */
static struct expr *table_index(struct expr *expr)
{
	struct expr *address, *index;
	int64_t offset;

	expr = expr__peel(expr);
	if (expr->kind == EXPR_ADD)
		return table_index(expr->a) ?:
			       (expr->b->kind != EXPR_LOAD ? table_index(expr->b) : NULL);
	if (expr->kind == EXPR_MULTIPLY && expr__is_constant(expr->b))
		return table_index(expr->a);
	if (expr->kind != EXPR_LOAD)
		return NULL;
	address = expr__split(expr->a, &offset);
	if (address->kind == EXPR_MULTIPLY)
		return address->a;
	/* A table of bytes that has no symbol. */
	if (offset != (int32_t)offset)
		return address;
	if (address->kind != EXPR_ADD)
		return NULL;
	if (address->a->kind == EXPR_GLOBAL || expr__is_constant(address->a))
		index = address->b;
	else if (address->b->kind == EXPR_GLOBAL)
		index = address->a;
	else
		return NULL;
	return index->kind == EXPR_MULTIPLY ? index->a : index;
}

static struct decision by_table(struct expr *entry, size_t step)
{
	struct expr *index = table_index(entry);

	if (!index)
		return unknown("a jump through a table decided, and its index cannot be told",
			       NULL);
	index = expr__peel(index);
	if (index->kind == EXPR_ADD && expr__is_constant(index->b))
		index = index->a;
	return (struct decision){ .kind = DECISION_TABLE, .subject = index, .step = step };
}

/* Looks at the forks from @end back to @start. ALWAYS means that none of them decided. */
static struct decision by_branch(struct path *path, const struct goal *goal, size_t start,
				 size_t end)
{
	for (size_t i = end; i-- > start;) {
		const struct step *step = path__step(path, i);
		enum ways_end outcome;

		if (i < path->gap)
			return unknown("the probes do not show all of the path through it", NULL);
		outcome = step->fork ? try_other_sides(path, goal, i) : WAYS_ALL_TRIED;
		if (outcome == WAYS_TOO_MANY)
			return unknown("it has too many ways to try", NULL);
		if (outcome == WAYS_ALL_TRIED)
			continue;
		if (!step->test)
			return by_table(step->target, i);
		return with_earlier_tests(path, goal, step->test, i, other_side(path, i));
	}
	return (struct decision){ .kind = DECISION_ALWAYS };
}

/* The failure was neither made here nor returned by a call: it was read, or worked out. */
static struct decision by_value(struct path *path, const struct goal *goal, struct expr *source)
{
	struct decision decision = { .kind = DECISION_TESTS, .test_count = 1 };

	if (goal->error && source->kind == EXPR_LOAD && table_index(source))
		return by_table(source, source->step);
	if (!goal->error && source->kind >= EXPR_NOT) {
		path->pool.step = source->step;
		decision.tests[0] =
			expr__compare(&path->pool, goal->condition, source,
				      expr__constant(&path->pool, goal->constant), goal->width);
		expr__learn(decision.tests[0], true, 1);
		return decision;
	}
	for (size_t i = path->gap; i < path->steps->len && source->kind != EXPR_UNKNOWN; i++) {
		const struct step *step = path__step(path, i);

		if (step->fork && step->test && expr__mentions(step->test, source)) {
			decision.tests[0] = step->test;
			return decision;
		}
	}
	return unknown("it returned a value that it neither made nor tested", NULL);
}

struct decision path__decide(struct path *path, const struct goal *goal)
{
	struct expr *selection, *source = goal__source(goal, path->result, &selection);
	struct decision decision;

	if (source->kind == EXPR_CALL)
		return (struct decision){ .kind = DECISION_CALL, .step = source->step };
	if (source->kind == EXPR_SELECT && !goal__must_fail(goal, source))
		return unknown("it chose its result without a branch, unseen", source);
	if (!goal__must_fail(goal, source))
		return by_value(path, goal, source);

	decision = by_branch(path, goal, selection ? selection->test->step : 0, path->steps->len);
	if (decision.kind != DECISION_ALWAYS || !selection)
		return decision;
	return with_earlier_tests(path, goal, selection->test, selection->test->step,
				  taken_side(path, selection->test->step));
}

struct decision path__decide_before(struct path *path, const struct goal *goal, size_t end)
{
	return by_branch(path, goal, 0, end);
}

static bool is_seen_as(const struct expr *operand, uint32_t value)
{
	uint64_t seen;

	return !expr__is_constant(operand) && expr__value(operand, 4, &seen) && seen == value;
}

struct expr *path__last_test_of(struct path *path, size_t end, uint32_t value)
{
	for (size_t i = end; i-- > path->gap;) {
		const struct step *step = path__step(path, i);
		struct expr *test = step->test;

		if (test && test->kind == EXPR_COMPARE &&
		    (is_seen_as(test->a, value) || is_seen_as(test->b, value)) &&
		    (!step->fork ||
		     try_other_sides(path, &(struct goal){ .error = true }, i) != WAYS_ALL_TRIED))
			return test;
	}
	return NULL;
}

struct goal goal__of_status(const struct path *path, size_t index,
			    const struct insn_operand *source)
{
	const struct step *sets = path__step(path, index);
	struct goal goal = { .condition = COND_NOT_EQUAL, .width = 4, .sets = sets, .makes = sets };

	if (source->kind != OPERAND_REGISTER)
		return goal;
	goal.status = expr__peel(sets->registers[source->base]);
	while (index-- && goal.makes == sets)
		if (path__step(path, index)->insn->writes & operand__bit(source))
			goal.makes = path__step(path, index);
	return goal;
}

/* Not so a load from a fixed address: compilers keep a pair of constants in the module's data. */
static bool is_copy(struct expr *status)
{
	const struct expr *base =
		status->kind == EXPR_LOAD ? expr__split(status->a, &(int64_t){ 0 }) : NULL;

	return status->kind == EXPR_ENTRY ||
	       (base && base->kind != EXPR_GLOBAL && !expr__is_constant(base));
}

struct decision path__decide_status(struct path *path, const struct goal *goal)
{
	struct expr *selection = NULL,
		    *status = goal->status ? goal__source(goal, goal->status, &selection) : NULL;
	struct decision decision = { .kind = DECISION_TESTS, .test_count = 1 };

	if (status && is_copy(status))
		return (struct decision){ DECISION_COPY,
					  "it only passes on a status that was set elsewhere" };
	if (status && status->kind == EXPR_CALL)
		return (struct decision){ .kind = DECISION_CALL, .step = status->step };
	if (status && status->kind == EXPR_SELECT && !goal__must_fail(goal, status))
		return unknown("it chose the status without a branch, unseen", status);
	if (selection)
		decision.tests[0] = selection->test;
	else
		decision = by_branch(path, goal, 0, goal->sets - path__step(path, 0));
	return decision.kind == DECISION_ALWAYS ?
		       unknown("it sets the status whenever it runs", NULL) :
		       decision;
}

bool decision__has_rivals(const struct decision *decision, const struct path *path,
			  const struct goal *goal)
{
	size_t index = decision->test_count ? decision->tests[0]->step : decision->step;
	const struct step *step = path__step(path, index);
	struct route route = { step->insn, goal->sets->insn };

	return has_route(path->code, code__entry(path->code), route) ||
	       (step->fork && other_side_has_route(path, index, route));
}
