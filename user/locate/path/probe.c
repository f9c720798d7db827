/* Chooses the few instructions from which the whole path through a function follows. */
#include "locate/path/probe.h"

#include <errno.h>
#include <string.h>

#include "locate/code/expr.h"
#include "util/error.h"

struct plan {
	size_t limit;
	unsigned requests;
	GHashTable *codes; /* by function */
	GHashTable *probes; /* by instruction */
	GPtrArray *pending;
};

bool hit__memory(const struct hit *hit, unsigned before, unsigned size, uint64_t *value)
{
	if (before > hit->window_offset || size > sizeof(*value) ||
	    hit->window_offset - before + size > hit->window_size)
		return false;
	*value = 0;
	memcpy(value, hit->window + hit->window_offset - before, size);
	return true;
}

uint64_t hit__operand(const struct hit *hit, const struct insn_operand *operand)
{
	uint64_t base = operand->base == REGISTER_NONE ? 0 : hit->registers[operand->base];

	if (operand->kind != OPERAND_MEMORY)
		return operand->kind == OPERAND_REGISTER ? base >> operand->shift :
							   (uint64_t)operand->value;
	return base + operand->value +
	       (operand->index == REGISTER_NONE ? 0 :
						  hit->registers[operand->index] * operand->scale);
}

bool hit__holds(const struct hit *hit)
{
	const struct insn *insn = hit->probe->insn;
	const struct effect *test = insn->effects;
	bool masks = test->operation == OP_AND, holds = false;
	uint64_t a, b;

	if (insn->reads_flags)
		return hit->probe->code->arch->holds(insn->condition, hit->flags);
	a = hit__operand(hit, &test->a);
	b = hit__operand(hit, &test->b);
	condition__evaluate(insn->condition, masks ? a & b : a, masks ? 0 : b, test->size, &holds);
	return holds;
}

const struct insn_operand *insn__memory_source(const struct insn *insn)
{
	for_each_effect(effect, insn) {
		const struct insn_operand *operand =
			effect->a.kind == OPERAND_MEMORY ? &effect->a : &effect->b;

		if (effect->operation != OP_ADDRESS && operand->kind == OPERAND_MEMORY &&
		    !operand->unreadable)
			return operand;
	}
	return NULL;
}

bool code__is_dead_end(const struct code *code, const struct insn *insn)
{
	while (insn && insn->kind == INSN_PLAIN)
		insn = code__next(code, insn);
	return insn && (insn->kind == INSN_CALL || insn->kind == INSN_TRAP) &&
	       !code__next(code, insn);
}

struct plan *plan__new(size_t limit)
{
	struct plan *plan = g_new0(struct plan, 1);

	plan->limit = limit;
	plan->codes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	plan->probes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	plan->pending = g_ptr_array_new();
	return plan;
}

void plan__free(struct plan *plan)
{
	g_hash_table_unref(plan->codes);
	g_hash_table_unref(plan->probes);
	g_ptr_array_unref(plan->pending);
	g_free(plan);
}

static uint32_t address_registers(const struct insn_operand *memory)
{
	return (memory->base == REGISTER_NONE ? 0 : 1U << memory->base) |
	       (memory->index == REGISTER_NONE ? 0 : 1U << memory->index);
}

/*
 * The comparison with memory that set the flags for @insn, if its operand can still be read there.
 * Plain loads are left alone: one may be of a device's register, which must not be read twice.
 */
static const struct insn *comparison_with_memory(const struct code *code, const struct insn *insn)
{
	uint32_t written = 0;

	while (insn > code->insns && code__next(code, insn - 1) == insn) {
		const struct insn_operand *memory = insn__memory_source(--insn);

		if (insn->writes_memory || insn->kind == INSN_CALL || insn->kind == INSN_JUMP ||
		    insn->kind == INSN_RETURN)
			return NULL;
		written |= insn->writes;
		if (insn->writes_flags)
			return memory && !(written & address_registers(memory)) ? insn : NULL;
	}
	return NULL;
}

bool plan__add(struct plan *plan, const struct code *code, const struct insn *insn, bool read)
{
	struct probe *probe = g_hash_table_lookup(plan->probes, insn);
	bool waits = probe && g_ptr_array_find(plan->pending, probe, NULL);

	read = read && insn__memory_source(insn);
	if (probe ? !waits && (!read || probe->reads) :
		    g_hash_table_size(plan->probes) >= plan->limit)
		return false;
	plan->requests++;
	if (!probe) {
		probe = g_new0(struct probe, 1);
		probe->code = code;
		probe->insn = insn;
		g_hash_table_insert(plan->probes, (void *)insn, probe);
	}
	if (read)
		probe->reads = insn;
	else if (insn->reads_flags)
		probe->reads = comparison_with_memory(code, insn);
	if (!waits)
		g_ptr_array_add(plan->pending, probe);
	return true;
}

/* A choice of ways, or a way out. The stack protector's branch can go only one way and return. */
static bool shapes_path(const struct code *code, const struct insn *insn)
{
	const struct insn *target = code__at(code, insn->target);

	switch (insn->kind) {
	case INSN_BRANCH:
		return !code__is_dead_end(code, target) &&
		       !code__is_dead_end(code, code__next(code, insn));
	case INSN_JUMP:
		return !target;
	default:
		return insn->kind == INSN_RETURN;
	}
}

const struct insn *code__entry(const struct code *code)
{
	const struct insn *insn = code__at(code, code->function->address);

	while (insn && insn->kind == INSN_NOP)
		insn = code__next(code, insn);
	return insn ?: code->insns;
}

int plan__decode(struct plan *plan, const struct symbol *function, const struct code **code)
{
	struct code *decoded;
	int err;

	function = symbol__function(function);
	*code = g_hash_table_lookup(plan->codes, function);
	if (*code)
		return 0;
	err = code__decode(&decoded, function);
	if (err)
		return err;
	*code = decoded;
	g_hash_table_insert(plan->codes, (void *)function, decoded);
	return 0;
}

int plan__watch(struct plan *plan, const struct symbol *function, const struct code **result)
{
	int err = plan__decode(plan, function, result);
	const struct code *code = *result;
	size_t count;

	if (err)
		return err;
	count = !plan__probe(plan, code__entry(code));
	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++)
		count += shapes_path(code, insn) && !plan__probe(plan, insn);
	if (g_hash_table_size(plan->probes) + count > plan->limit)
		return fail(-E2BIG, "%s would take %zu more probes, and the limit is %zu in all",
			    code->function->name, count, plan->limit);
	plan__add(plan, code, code__entry(code), false);
	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++)
		if (shapes_path(code, insn))
			plan__add(plan, code, insn, false);
	return 0;
}

unsigned plan__requests(const struct plan *plan)
{
	return plan->requests;
}

const struct probe *plan__probe(const struct plan *plan, const struct insn *insn)
{
	return g_hash_table_lookup(plan->probes, insn);
}

GPtrArray *plan__pending(struct plan *plan)
{
	return plan->pending;
}
