/*
 * Runs the search for checks over a driver whose hardware is not here. Each function is walked with
 * made-up values and seeded choices, and every walk that returns an errno is examined.
 *
 * usage: walk_module MODULE WALKS [FUNCTION...]
 */
#include <stdio.h>

#include "locate/check/check.h"
#include "locate/code/dataflow.h"
#include "locate/debuginfo/debuginfo.h"
#include "util/error.h"

#define MAX_STEPS 3000
#define STACK 0xffffc90000100000

static GRand *dice;

static struct hit make_hit(struct machine *machine, const struct probe *probe)
{
	struct hit hit = { .probe = probe, .flags = g_rand_int(dice) };
	uint64_t top;

	if (!expr__value(machine->registers[machine->arch->stack], 8, &top))
		expr__learn(machine->registers[machine->arch->stack], STACK, 8);
	for (int i = 0; i < machine->arch->register_count; i++)
		if (!expr__value(machine->registers[i], 8, &hit.registers[i]))
			expr__learn(machine->registers[i],
				    hit.registers[i] = g_rand_int_range(dice, 1, 99), 8);
	return hit;
}

static const struct insn *go_on(const struct code *code, const struct insn *insn,
				const struct machine *machine, struct hit *hit)
{
	const struct insn *target = code__at(code, insn->target), *next = code__next(code, insn);

	if (insn->kind != INSN_BRANCH)
		return insn->kind == INSN_JUMP ? target : next;
	if (!hit)
		return code__is_dead_end(code, target) ? next : target;
	while (expr__is_constant(machine->test) && hit__holds(hit) != machine->test->value)
		hit->flags = g_rand_int(dice);
	return hit__holds(hit) ? target : next;
}

/* The errno that the walk ends in, or 0. */
static int walk(const struct plan *plan, const struct code *code, GArray *hits)
{
	const struct insn *insn = code__at(code, code->function->address);
	struct machine machine;
	struct exprs pool;
	int err = 0;

	exprs__init(&pool);
	machine__init(&machine, &pool, code);
	expr__learn(machine.frame, STACK, 8);
	for (int steps = 0; insn && steps < MAX_STEPS; steps++) {
		const struct probe *probe = plan__probe(plan, insn);
		const struct expr *result = machine.registers[code->arch->result];
		struct hit hit = probe ? make_hit(&machine, probe) : (struct hit){};

		if (insn->kind == INSN_RETURN && expr__is_constant(result) &&
		    value__is_error(result->value))
			err = -(int)result->value;
		machine__step(&machine, insn);
		insn = insn->kind == INSN_RETURN ? NULL :
						   go_on(code, insn, &machine, probe ? &hit : NULL);
		if (probe)
			g_array_append_val(hits, hit);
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
		check = check__find(plan, &evidence, NULL, &why_unknown);
		debuginfo__add_lines(check, NULL);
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

	if (argc < 3 || image__open(&image, argv[1])) {
		fprintf(stderr, "usage: walk_module MODULE WALKS [FUNCTION...] (%s)\n",
			error__text());
		return 2;
	}
	dice = g_rand_new_with_seed(1);
	symbols = image__symbols(image, &count);
	for (size_t i = 0; i < count; i++)
		if (symbols[i].kind == SYMBOL_FUNCTION && !symbols[i].hot && symbols[i].size &&
		    (argc == 3 || g_strv_contains((const char **)argv + 3, symbols[i].name)))
			examine(&symbols[i], g_ascii_strtoll(argv[2], NULL, 10));
	return 0;
}
