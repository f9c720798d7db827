/* Finds what a function can return, by following where each register's value may come from. */
#include "locate/origin/origin_flow.h"

/* A set of sources: an error made here, and one bit for each call, shared when they run out. */
#define OWN_ERROR 1ull
#define CALL_BITS 63

/* After the registers, the stack is one place, and all other pointers in memory are another. */
enum {
	SPILLS = REGISTER_COUNT + SCRATCH_COUNT,
	POINTERS,
	POINTER_OFFSETS, /* no sources, but a bit for each displacement at which some were stored */
	PLACE_COUNT,
};

struct search {
	const struct code *code;
	const struct arch *arch;
	uint8_t *call_bit;
	uint64_t returned;
	uint64_t used;
	bool lends_stack;
};

static bool is_spill(const struct arch *arch, const struct insn_operand *operand)
{
	return operand->kind == OPERAND_MEMORY &&
	       (operand->base == arch->stack || operand->base == arch->frame);
}

/* 0 unless it is a pointer in memory. */
static uint64_t offset_bit(const struct insn_operand *operand)
{
	return operand->kind == OPERAND_MEMORY && operand->size == 8 ?
		       1ull << (uint64_t)operand->value / 8 % 64 :
		       0;
}

static uint64_t sources_of(const struct search *search, const uint64_t *sources,
			   const struct insn_operand *operand)
{
	if (operand->kind == OPERAND_REGISTER)
		return sources[operand->base];
	if (operand->kind == OPERAND_IMMEDIATE)
		return operand->size >= 4 && result__errno(operand->value) ? OWN_ERROR : 0;
	if (is_spill(search->arch, operand) &&
	    (operand->size != 4 || (operand->base == search->arch->stack && !search->lends_stack)))
		return sources[SPILLS];
	/* As in `p->x = f(); if (IS_ERR(p->x)) { log(); return PTR_ERR(p->x); }`. */
	if (offset_bit(operand) & sources[POINTER_OFFSETS])
		return sources[POINTERS];
	/* An int in memory may be a status that another thread or a callee left there. */
	return operand->kind == OPERAND_MEMORY && operand->size == 4 ? OWN_ERROR : 0;
}

/* @a and @b are the sources of the operands. */
static uint64_t result_of(const struct effect *effect, uint64_t a, uint64_t b)
{
	switch (effect->operation) {
	case OP_MOVE:
	case OP_MOVE_SIGNED:
	case OP_SELECT:
	case OP_ADD:
	case OP_AND:
	case OP_OR:
		return a | b;
	case OP_ADDRESS:
		return result__errno(effect->a.value) ? OWN_ERROR : 0;
	/* `x ? 0 : -EPERM` is compiled to these, with a constant or a borrow. */
	case OP_NOT:
		return OWN_ERROR;
	case OP_SUBTRACT:
		return effect->a.kind == OPERAND_IMMEDIATE || effect->b.kind == OPERAND_IMMEDIATE ||
				       effect->b.base >= REGISTER_SCRATCH ?
			       OWN_ERROR :
			       0;
	default:
		return 0;
	}
}

static void apply(struct search *search, const struct effect *effect, uint64_t *sources)
{
	const struct insn_operand *to = &effect->to;
	uint64_t a = sources_of(search, sources, &effect->a);
	uint64_t b = sources_of(search, sources, &effect->b), result = result_of(effect, a, b);

	/* A value is used if it is looked at, stored or passed on, and not if it is merely copied.
	 */
	if (effect->operation == OP_ADDRESS)
		search->used |= effect->a.base == REGISTER_NONE ? 0 : sources[effect->a.base];
	else if (effect->operation == OP_MOVE || effect->operation == OP_MOVE_SIGNED)
		search->used |= to->kind == OPERAND_REGISTER ? 0 : a;
	else if (effect->operation != OP_XOR)
		search->used |= a | b;

	if (to->kind == OPERAND_REGISTER) {
		/* What an atomic addition gives back is a count. */
		sources[to->base] = to->base < REGISTER_SCRATCH ? result : 0;
	} else if (is_spill(search->arch, to)) {
		sources[SPILLS] |= result;
	} else if (result && offset_bit(to)) {
		sources[POINTERS] |= result;
		sources[POINTER_OFFSETS] |= offset_bit(to);
	}
}

static void step(void *context, const struct insn *insn, bool leaves, uint64_t *sources)
{
	struct search *search = context;
	const struct arch *arch = search->arch;
	uint64_t call = 1ull << search->call_bit[insn - search->code->insns];
	bool calls = insn->kind == INSN_CALL;

	for_each_effect(effect, insn)
		apply(search, effect, sources);
	for (int i = 0; calls && i < arch->argument_count; i++)
		search->used |= sources[arch->arguments[i]];
	for (uint32_t lost = calls ? arch->clobbered : insn->clobbers; lost; lost &= lost - 1)
		sources[__builtin_ctz(lost)] = 0;
	if (calls)
		sources[arch->result] = call;
	if (leaves || insn->kind == INSN_RETURN)
		search->returned |= leaves ? call : sources[arch->result];
}

static bool may_call(const struct code *code, const struct insn *insn)
{
	if (insn->kind == INSN_JUMP || insn->kind == INSN_BRANCH)
		return !code__at(code, insn->target);
	return insn->kind == INSN_CALL;
}

/* Whether it takes the address of a local variable, or so it seems. */
static bool lends_stack(const struct arch *arch, const struct insn *insn)
{
	for_each_effect(effect, insn)
		if (!operand__is_register(&effect->to, arch->stack) &&
		    (operand__is_register(&effect->a, arch->stack) ||
		     operand__is_register(&effect->b, arch->stack) ||
		     (effect->operation == OP_ADDRESS && effect->a.base == arch->stack)))
			return true;
	return false;
}

bool code__makes_errors(const struct code *code, GPtrArray *returned, GPtrArray *used)
{
	g_autofree uint8_t *call_bit = g_new0(uint8_t, code->count);
	struct search search = { code, code->arch, call_bit };

	for (size_t i = 0, count = 0; i < code->count; i++) {
		if (may_call(code, &code->insns[i]))
			call_bit[i] = 1 + count++ % CALL_BITS;
		search.lends_stack |= lends_stack(search.arch, &code->insns[i]);
	}
	code__propagate(code, code__at(code, code->function->address), (uint64_t[PLACE_COUNT]){},
			PLACE_COUNT, step, &search);
	for (size_t i = 0; i < code->count; i++) {
		if (call_bit[i] && search.returned & 1ull << call_bit[i])
			g_ptr_array_add(returned, (gpointer)&code->insns[i]);
		if (used && call_bit[i] && (search.returned | search.used) & 1ull << call_bit[i])
			g_ptr_array_add(used, (gpointer)&code->insns[i]);
	}
	return search.returned & OWN_ERROR;
}
