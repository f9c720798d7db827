/*
 * Runs the search for checks over a driver whose hardware is not here. Each function is walked with
 * seeded, made-up values that agree with each branch taken, and every walk that returns an errno
 * is examined.
 *
 * usage: walk_module MODULE DEBUG_DIR WALKS [FUNCTION...]
 */
#include <stdio.h>

#include "locate/check/check.h"
#include "locate/code/dataflow.h"
#include "locate/debuginfo/debuginfo.h"
#include "util/error.h"

#define MAX_STEPS 3000
#define STACK 0xffffc90000100000

static GRand *dice;
static const char *debug_dir;

/* Small numbers meet the most checks from both sides, so some walks use only the first limits. */
static const int32_t limits[] = { 3, 1, 3, 8, 100, 100, 1 << 16, INT32_MAX };
static int limit_count;

static uint64_t random_value(void)
{
	return g_rand_int_range(dice, 0, limits[g_rand_int_range(dice, 0, limit_count)]);
}

/* Makes up the values that @expr comes from, so that all values of a walk agree. */
static uint64_t settle(struct expr *expr)
{
	uint64_t value, a, b, low = size__mask(expr->width);

	if (!expr__value(expr, 8, &value) && expr->kind >= EXPR_NARROW) {
		if (expr->test)
			settle(expr->test);
		a = settle(expr->a);
		b = expr->b ? settle(expr->b) : 0;
		if (expr->kind == EXPR_MERGE)
			expr__learn(expr, (a & ~low) | b, 8);
	}
	if (!expr__value(expr, 8, &value))
		value = expr->known ? expr->value : random_value() & size__mask(expr->size);
	expr__learn(expr, value, 8);
	return value;
}

/* Chance alone would seldom make two values equal. */
static bool decide(struct expr *test)
{
	uint64_t value;

	if (test->kind == EXPR_COMPARE && test->condition <= COND_NOT_EQUAL &&
	    expr__peel(test->a)->kind < EXPR_NARROW && !expr__peel(test->a)->known &&
	    !expr__value(test, 1, &value) && g_rand_boolean(dice))
		expr__learn(expr__peel(test->a), settle(test->b), 8);
	return settle(test);
}

/* @before is the machine before the probed instruction, whose condition @holds if it has one. */
static struct hit make_hit(struct machine *before, const struct probe *probe, bool holds)
{
	struct hit hit = { .probe = probe };

	for (int i = 0; i < before->arch->register_count; i++)
		hit.registers[i] = settle(before->registers[i]);
	/* A function that aligns its stack reads the old pointer back from memory. */
	if (STACK - hit.registers[before->arch->stack] > 1 << 16)
		hit.registers[before->arch->stack] = STACK;
	do
		hit.flags = g_rand_int(dice);
	while (probe->insn->reads_flags && hit__holds(&hit) != holds);
	return hit;
}

/* The errno that the walk ends in, or 0. */
static int walk(const struct plan *plan, const struct code *code, GArray *hits)
{
	const struct insn *insn = code__at(code, code->function->address);
	struct machine machine;
	struct exprs pool;
	int err = 0;

	limit_count = g_rand_int_range(dice, 1, G_N_ELEMENTS(limits) + 1);
	exprs__init(&pool);
	machine__init(&machine, &pool, code);
	expr__learn(machine.frame, STACK, 8);
	for (int steps = 0; insn && steps < MAX_STEPS; steps++) {
		const struct insn *target = code__at(code, insn->target);
		const struct probe *probe = plan__probe(plan, insn);
		const struct expr *result = machine.registers[code->arch->result];
		struct machine before = machine;
		bool holds;

		machine__step(&machine, insn);
		if (insn->kind == INSN_BRANCH && !probe)
			holds = !code__is_dead_end(code, target);
		else
			holds = machine.test && decide(machine.test);
		if (probe)
			g_array_append_vals(hits, (struct hit[]){ make_hit(&before, probe, holds) },
					    1);
		if (insn->kind == INSN_RETURN) {
			if (expr__is_constant(result) && value__is_error(result->value))
				err = -(int)result->value;
			break;
		}
		insn = insn->kind == INSN_JUMP || (insn->kind == INSN_BRANCH && holds) ?
			       target :
			       code__next(code, insn);
	}
	exprs__clear(&pool);
	return err;
}

static void examine(const struct symbol *function, int walks)
{
	struct plan *plan = plan__new(SIZE_MAX / 2);
	GPtrArray *pending = plan__pending(plan);
	const struct code *code;

	if (plan__watch(plan, function, &code))
		g_error("%s", error__text());
	while (walks--) {
		g_autoptr(GArray) hits = g_array_new(false, false, sizeof(struct hit));
		struct check_evidence evidence = { .frames = &function, .frame_count = 1 };
		json_auto_t *notes = json_pack("{s:s}", "function", function->name);
		g_autofree char *why_unknown = NULL;
		check_auto *check = NULL;

		while (pending->len)
			((struct probe *)g_ptr_array_steal_index(pending, pending->len - 1))
				->armed = true;
		evidence.err = walk(plan, code, hits);
		if (!evidence.err)
			continue;
		evidence.hits = (const struct hit *)hits->data;
		evidence.hit_count = hits->len;
		check = check__find(plan, &evidence, debug_dir, &why_unknown);
		/* A real search would run the call again with the probes that it now wants. */
		if (pending->len)
			continue;
		debuginfo__add_lines(check, debug_dir);
		check__write(check, notes);
		json_object_set_new(notes, "check_unknown", json_string(why_unknown));
		json_dumpf(notes, stdout, 0);
		putchar('\n');
	}
	plan__free(plan);
}

int main(int argc, char **argv)
{
	static struct image *image;
	const struct symbol *symbols;
	size_t count;

	if (argc < 4 || image__open(&image, argv[1])) {
		fprintf(stderr, "usage: walk_module MODULE DEBUG_DIR WALKS [FUNCTION...] (%s)\n",
			error__text());
		return 2;
	}
	debug_dir = argv[2];
	dice = g_rand_new_with_seed(1);
	symbols = image__symbols(image, &count);
	for (size_t i = 0; i < count; i++)
		if (symbols[i].kind == SYMBOL_FUNCTION && !symbols[i].hot && symbols[i].size &&
		    (argc == 4 || g_strv_contains((const char **)argv + 4, symbols[i].name)))
			examine(&symbols[i], g_ascii_strtoll(argv[3], NULL, 10));
	return 0;
}
