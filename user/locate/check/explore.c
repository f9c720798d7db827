/*
 * Follows every way on from a fork with only the constants known, until one returns something
 * that need not be a failure.
 */
#include "locate/check/explore.h"

#define MAX_STEPS 60000
#define MAX_SELECTIONS 8

/* After so many different states at one instruction, a loop's counter is taken as unknown. */
#define VISITS_BEFORE_WIDENING 6

struct way {
	struct machine machine;
	const struct insn *insn;
};

struct search {
	struct path *path;
	const struct goal *goal;
	const struct expr *test; /* of the fork */
	size_t fork;
	GPtrArray *ways;
	GHashTable *seen; /* hashes of states */
	GHashTable *visits; /* by instruction */
	unsigned steps;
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
static bool is_failure(const struct search *search, struct expr *expr)
{
	const struct goal *goal = search->goal;
	uint64_t value;

	if (goal__must_fail(goal, expr))
		return true;
	expr = unwrap(goal, expr);
	if (expr->kind == EXPR_SELECT)
		return expr->test->step < search->fork && expr__chosen(expr) &&
		       expr__mentions(search->path->result, expr->test) &&
		       !expr__mentions(search->test, expr->test) &&
		       is_failure(search, expr__chosen(expr));
	if (expr->step >= search->fork || expr__mentions(search->test, expr))
		return false;
	return expr->kind == EXPR_CALL && goal->error && expr__value(expr, 4, &value) &&
	       value__is_error(value);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static uint64_t hash_value(const struct search *search, uint64_t hash, struct expr **value,
			   bool widen)
{
	struct expr *expr = *value;

	if (!expr)
		return mix(hash, 0);
	if (widen && expr__is_constant(expr) && expr->value && !is_failure(search, expr))
		expr = *value = expr__new(&search->path->pool, EXPR_UNKNOWN, 8);
	if (expr__is_constant(expr))
		return mix(mix(hash, 1), expr->value);
	return mix(hash, 2 + is_failure(search, expr));
}

static bool is_new(struct search *search, struct way *way)
{
	struct machine *machine = &way->machine;
	unsigned visits = GPOINTER_TO_UINT(g_hash_table_lookup(search->visits, way->insn));
	bool widen = visits >= VISITS_BEFORE_WIDENING;
	uint64_t hash = mix(0, way->insn->address);

	for (int i = 0; i < REGISTER_COUNT; i++)
		hash = hash_value(search, hash, &machine->registers[i], widen);
	for (size_t i = 0; i < machine->cell_count; i++) {
		struct cell *cell = &machine->cells[i];

		if (expr__is_constant(cell->value) || is_failure(search, cell->value))
			hash += hash_value(search, cell->offset, &cell->value, widen);
	}
	hash = hash_value(search, hash, &machine->flags.result, widen);
	if (!g_hash_table_add(search->seen, GSIZE_TO_POINTER(hash)))
		return false;
	g_hash_table_insert(search->visits, (void *)way->insn, GUINT_TO_POINTER(visits + 1));
	return true;
}

static void add_way(struct search *search, const struct machine *machine, const struct insn *insn)
{
	struct way *way = g_new(struct way, 1);

	*way = (struct way){ *machine, insn };
	g_ptr_array_add(search->ways, way);
}

/* Adds the targets of a jump or a branch. False if it leaves the function. */
static bool add_targets(struct search *search, const struct way *way)
{
	const struct code *code = search->path->code;
	const struct insn *target = code__at(code, way->insn->target);
	g_autoptr(GPtrArray) table = NULL;

	if (way->insn->target) {
		if (target)
			add_way(search, &way->machine, target);
		return target;
	}
	table = code__jump_table(code, way->insn);
	for (guint i = 0; i < table->len; i++)
		add_way(search, &way->machine, table->pdata[i]);
	return table->len;
}

static bool may_succeed(struct search *search, struct way *way)
{
	const struct code *code = search->path->code;
	struct machine *machine = &way->machine;

	for (; way->insn && ++search->steps < MAX_STEPS; way->insn = code__next(code, way->insn)) {
		const struct insn *insn = way->insn;
		bool jumps = insn->operation == OP_JUMP, branches = insn->operation == OP_BRANCH;

		if (insn->operation == OP_RETURN)
			return !is_failure(search, machine->registers[insn__abi()->result]);
		/*
		 * A WARN() goes on as the other side does, but after a BUG() comes unrelated code.
		 */
		if (insn->operation == OP_TRAP)
			return false;
		if ((jumps || branches || insn->patched_target) && !is_new(search, way))
			return false;
		machine__step(machine, insn);
		if (insn->patched_target && !jumps)
			add_way(search, machine, code__at(code, insn->patched_target));
		if ((jumps || (branches && !expr__is(machine->test, false))) &&
		    !add_targets(search, way))
			return true;
		if ((jumps && !insn->patched_target) || (branches && expr__is(machine->test, true)))
			return false;
	}
	return false;
}

enum outlook path__explore(struct path *path, const struct goal *goal, size_t index,
			   const struct insn *start)
{
	const struct step *fork = path__step(path, index);
	g_autoptr(GPtrArray) ways = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) visits = g_hash_table_new(NULL, NULL);
	struct search search = { path, goal, fork->test, index, ways, seen, visits, 0 };

	if (!start)
		return OUTLOOK_MAY_SUCCEED;
	path->pool.step = index;
	add_way(&search, fork->fork, start);
	while (ways->len && search.steps < MAX_STEPS) {
		g_autofree struct way *way = g_ptr_array_steal_index(ways, ways->len - 1);

		if (may_succeed(&search, way))
			return OUTLOOK_MAY_SUCCEED;
	}
	return search.steps < MAX_STEPS ? OUTLOOK_FAILS : OUTLOOK_UNSURE;
}
