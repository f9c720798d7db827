/* Walks a function's code as its probes say that it ran, noting every value that they saw. */
#include "locate/path/path.h"

#include <string.h>

#define MAX_STEPS 50000
#define MAX_LOOKAHEAD 2000
#define MAX_WANT_DEPTH 6

/* A hit whose stack pointer is this far off came from an interrupt, on its own stack. */
#define MAX_FRAME 4096

struct walk {
	struct path *path;
	const struct plan *plan;
	const struct hit *hits;
	size_t cursor, end;
	const struct hit *first;
	struct machine machine;
	uint32_t doubtful; /* registers that code behind a static key may have used */
};

static bool is_armed(const struct walk *walk, const struct insn *insn)
{
	const struct probe *probe = plan__probe(walk->plan, insn);

	return probe && probe->armed;
}

static const struct hit *peek(const struct walk *walk)
{
	int stack = walk->path->code->arch->stack;

	for (size_t i = walk->cursor; i < walk->end; i++) {
		const struct hit *hit = &walk->hits[i];

		if (hit->probe->code != walk->path->code)
			continue;
		if (!walk->first ||
		    hit->registers[stack] - walk->first->registers[stack] + MAX_FRAME <
			    2 * MAX_FRAME)
			return hit;
	}
	return NULL;
}

/* Whether the first probe that the code from @insn on passes can be the one at @goal. */
static bool leads_to(const struct walk *walk, const struct insn *insn, const struct insn *goal,
		     unsigned *budget)
{
	const struct code *code = walk->path->code;

	for (; insn && *budget && !is_armed(walk, insn); (*budget) -= !!*budget) {
		const struct insn *next = code__next(code, insn);
		uint64_t other = insn->kind == INSN_BRANCH ? insn->target : insn->patched_target;

		if (insn->kind == INSN_RETURN)
			return false;
		if (!other) {
			insn = insn->kind == INSN_JUMP ? code__at(code, insn->target) : next;
			continue;
		}
		(*budget)--;
		if (leads_to(walk, code__at(code, other), goal, budget))
			return true;
		insn = next;
	}
	return insn == goal;
}

static bool leads_on(const struct walk *walk, const struct insn *insn)
{
	const struct hit *hit = peek(walk);
	unsigned budget = MAX_LOOKAHEAD;

	return hit && leads_to(walk, insn, hit->probe->insn, &budget);
}

static void observe_registers(struct walk *walk, const struct hit *hit)
{
	struct machine *machine = &walk->machine;
	uint64_t value;

	for (int i = 0; i < machine->arch->register_count; i++) {
		struct expr **reg = &machine->registers[i];

		if (walk->doubtful & 1U << i)
			continue;
		/* What was seen overrules what was worked out. */
		if (expr__value(*reg, 8, &value) && value != hit->registers[i])
			*reg = expr__new(machine->pool, EXPR_UNKNOWN, 8);
		expr__learn(*reg, hit->registers[i], 8);
	}
}

/* The operand is that of this step, or of the comparison just before it. */
static void observe_memory(struct walk *walk, const struct hit *hit, size_t index)
{
	struct step *step = path__step(walk->path, index);
	const struct insn_operand *operand = insn__memory_source(hit->probe->reads);
	uint64_t value;

	while (step->insn != hit->probe->reads && index && step[-1].insn == step->insn - 1)
		step = path__step(walk->path, --index);
	if (step->insn != hit->probe->reads || !step->loaded ||
	    !hit__memory(hit, 0, operand->size, &value))
		return;
	step->memory = hit;
	expr__learn(step->loaded, value, operand->size);
}

static void track_doubt(struct walk *walk, const struct insn *insn)
{
	if (insn->patched_target)
		walk->doubtful = walk->machine.arch->clobbered;
	if (insn->kind == INSN_RETURN)
		walk->doubtful &= ~(1U << walk->machine.arch->result);
	walk->doubtful &= ~(insn->reads | insn->writes);
}

static struct step *take_step(struct walk *walk, const struct insn *insn, const struct hit *hit)
{
	struct machine *machine = &walk->machine;
	struct path *path = walk->path;
	size_t index = path->pool.step = path->steps->len;
	struct step step = { .insn = insn, .hit = hit, .next_hit = walk->cursor };

	if (insn->kind == INSN_RETURN)
		track_doubt(walk, insn);
	if (hit)
		observe_registers(walk, hit);
	track_doubt(walk, insn);
	memcpy(step.registers, machine->registers, sizeof(step.registers));
	machine__step(machine, insn);
	step.loaded = machine->loaded;
	step.test = machine->test;
	step.target = machine->target;
	if (insn->kind == INSN_CALL)
		step.result = machine->registers[walk->machine.arch->result];
	g_array_append_val(path->steps, step);

	if (hit && hit->probe->reads)
		observe_memory(walk, hit, index);
	if (hit && step.test)
		expr__learn(step.test, hit__holds(hit), 1);
	return path__step(path, index);
}

static const struct insn *leave_by_tail_call(struct walk *walk, struct step *step)
{
	walk->path->result = step->result = machine__call(&walk->machine);
	return NULL;
}

static const struct insn *follow_branch(struct walk *walk, struct step *step)
{
	const struct code *code = walk->path->code;
	const struct insn *target = code__at(code, step->insn->target);
	const struct insn *next = code__next(code, step->insn);
	bool taken;

	if (step->hit) {
		taken = hit__holds(step->hit);
	} else {
		taken = target && leads_on(walk, target);
		if (taken == leads_on(walk, next))
			walk->path->gap = walk->path->steps->len;
		else
			expr__learn(step->test, taken, 1);
	}
	if (!expr__is_constant(step->test) && !code__is_dead_end(code, taken ? next : target))
		step->fork = g_memdup2(&walk->machine, sizeof(walk->machine));
	if (!taken)
		return next;
	return target ?: leave_by_tail_call(walk, step);
}

static const struct insn *follow_table(struct walk *walk, struct step *step)
{
	const struct code *code = walk->path->code;
	g_autoptr(GPtrArray) table = code__targets(code, step->insn);
	const struct insn *likely = NULL, *seen = NULL;
	uint64_t address;

	if (!table->len)
		return leave_by_tail_call(walk, step);
	step->fork = g_memdup2(&walk->machine, sizeof(walk->machine));
	if (step->hit && expr__value(step->target, 8, &address))
		seen = code__at(code, address + step->insn->address - step->hit->address);
	else if (step->loaded && step->loaded->a && expr__value(step->loaded->a, 8, &address))
		seen = code__table_target(code, step->insn, address);
	if (g_ptr_array_find(table, seen, NULL))
		return seen;
	/* The .cold part lies at another distance in the running kernel than in the image. */
	for (guint i = 0; i < table->len; i++) {
		if (table->pdata[i] == likely || !leads_on(walk, table->pdata[i]))
			continue;
		if (likely)
			walk->path->gap = walk->path->steps->len;
		likely = table->pdata[i];
	}
	return likely;
}

static const struct insn *follow(struct walk *walk, struct step *step)
{
	const struct code *code = walk->path->code;
	const struct insn *insn = step->insn, *next = code__next(code, insn);
	const struct insn *other = code__at(code, insn->patched_target);

	switch (insn->kind) {
	case INSN_RETURN:
		walk->path->result = step->registers[walk->machine.arch->result];
		return NULL;
	case INSN_BRANCH:
		return follow_branch(walk, step);
	case INSN_JUMP:
		if (!insn->target)
			return follow_table(walk, step);
		if (other)
			other = next;
		next = code__at(code, insn->target);
		if (!next)
			return leave_by_tail_call(walk, step);
		break;
	default:
		break;
	}
	return other && !leads_on(walk, next) && leads_on(walk, other) ? other : next;
}

static void run(struct walk *walk)
{
	struct path *path = walk->path;
	const struct insn *insn = code__at(path->code, path->code->function->address);

	while (!path->result && path->steps->len < MAX_STEPS) {
		const struct hit *hit = NULL;

		if (!insn || is_armed(walk, insn)) {
			hit = peek(walk);
			if (!hit)
				return;
			/* A fault's fix-up, or code that was patched at load, went another way. */
			if (hit->probe->insn != insn) {
				machine__forget(&walk->machine);
				path->gap = path->steps->len + 1;
				insn = hit->probe->insn;
			}
			walk->cursor = hit - walk->hits + 1;
		}
		insn = follow(walk, take_step(walk, insn, hit));
	}
}

static void clear_step(void *step)
{
	g_free(((struct step *)step)->fork);
}

struct path *path__follow(const struct plan *plan, const struct code *code, const struct hit *hits,
			  size_t *cursor, size_t end)
{
	struct path *path = g_new0(struct path, 1);
	struct walk walk = {
		.path = path, .plan = plan, .hits = hits, .cursor = *cursor, .end = end
	};

	path->code = code;
	walk.first = peek(&walk);
	if (!walk.first) {
		g_free(path);
		return NULL;
	}
	path->steps = g_array_new(false, false, sizeof(struct step));
	g_array_set_clear_func(path->steps, clear_step);
	exprs__init(&path->pool);
	machine__init(&walk.machine, &path->pool, code);
	path->frame = walk.machine.frame;
	run(&walk);
	*cursor = MAX(walk.cursor, (size_t)(walk.first - hits) + 1);
	return path;
}

void path__free(struct path *path)
{
	if (!path)
		return;
	g_array_unref(path->steps);
	exprs__clear(&path->pool);
	g_free(path);
}

static bool holds(const struct step *step, const struct expr *expr)
{
	for (int i = 0; i < REGISTER_COUNT && step->registers[i]; i++) {
		const struct expr *reg = step->registers[i];

		if (reg == expr || (reg->kind == EXPR_EXTEND && reg->a == expr))
			return true;
	}
	return false;
}

static bool want_in_register(const struct path *path, struct plan *plan, const struct expr *expr)
{
	for (size_t i = expr->step; i < path->steps->len; i++) {
		const struct step *step = path__step(path, i);

		if (step->insn->kind == INSN_NOP || step->insn->patched_target ||
		    !holds(step, expr))
			continue;
		if (plan__add(plan, path->code, step->insn, false))
			return true;
	}
	return false;
}

static void want(const struct path *path, struct plan *plan, const struct expr *expr,
		 unsigned depth)
{
	const struct step *step;
	uint64_t value;

	if (!expr || !depth || expr__value(expr, 8, &value))
		return;
	step = path__step(path, expr->step);
	if (step->test == expr) {
		plan__add(plan, path->code, step->insn, false);
	} else if (expr->kind == EXPR_SELECT && !expr__chosen(expr)) {
		want(path, plan, expr->test, depth - 1);
	} else if (want_in_register(path, plan, expr)) {
		return;
	} else if (expr->kind == EXPR_LOAD && step->loaded == expr) {
		plan__add(plan, path->code, step->insn, true);
	} else {
		want(path, plan, expr->a, depth - 1);
		want(path, plan, expr->b, depth - 1);
	}
}

void path__want(const struct path *path, struct plan *plan, const struct expr *expr)
{
	want(path, plan, expr, MAX_WANT_DEPTH);
}

const struct symbol *path__callee(const struct path *path, size_t index)
{
	const struct step *step = path__step(path, index);
	uint64_t address, offset;

	if (step->insn->target)
		return code__callee(path->code, step->insn);
	if (!step->target || !expr__value(step->target, 8, &address))
		return NULL;
	return kernel__symbol_at(address, &offset);
}
