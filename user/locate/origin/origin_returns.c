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

struct sources {
	uint64_t of[PLACE_COUNT];
};

struct search {
	const struct code *code;
	const struct arch *arch;
	struct sources *before; /* for each instruction */
	uint8_t *call_bit;
	bool *reached;
	GPtrArray *pending;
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

static uint64_t sources_of(const struct search *search, const struct sources *sources,
			   const struct insn_operand *operand)
{
	if (operand->kind == OPERAND_REGISTER)
		return sources->of[operand->base];
	if (operand->kind == OPERAND_IMMEDIATE)
		return operand->size >= 4 && result__errno(operand->value) ? OWN_ERROR : 0;
	if (is_spill(search->arch, operand) &&
	    (operand->size != 4 || (operand->base == search->arch->stack && !search->lends_stack)))
		return sources->of[SPILLS];
	/* As in `p->x = f(); if (IS_ERR(p->x)) { log(); return PTR_ERR(p->x); }`. */
	if (offset_bit(operand) & sources->of[POINTER_OFFSETS])
		return sources->of[POINTERS];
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

static void apply(struct search *search, const struct effect *effect, struct sources *sources)
{
	const struct insn_operand *to = &effect->to;
	uint64_t a = sources_of(search, sources, &effect->a);
	uint64_t b = sources_of(search, sources, &effect->b), result = result_of(effect, a, b);

	/* A value is used if it is looked at, stored or passed on, and not if it is merely copied.
	 */
	if (effect->operation == OP_ADDRESS)
		search->used |= effect->a.base == REGISTER_NONE ? 0 : sources->of[effect->a.base];
	else if (effect->operation == OP_MOVE || effect->operation == OP_MOVE_SIGNED)
		search->used |= to->kind == OPERAND_REGISTER ? 0 : a;
	else if (effect->operation != OP_XOR)
		search->used |= a | b;

	if (to->kind == OPERAND_REGISTER) {
		/* What an atomic addition gives back is a count. */
		sources->of[to->base] = to->base < REGISTER_SCRATCH ? result : 0;
	} else if (is_spill(search->arch, to)) {
		sources->of[SPILLS] |= result;
	} else if (result && offset_bit(to)) {
		sources->of[POINTERS] |= result;
		sources->of[POINTER_OFFSETS] |= offset_bit(to);
	}
}

static void step(struct search *search, const struct insn *insn, struct sources *sources)
{
	const struct arch *arch = search->arch;
	uint32_t lost = insn->kind == INSN_CALL ? arch->clobbered : insn->clobbers;

	for_each_effect(effect, insn)
		apply(search, effect, sources);
	for (int i = 0; insn->kind == INSN_CALL && i < arch->argument_count; i++)
		search->used |= sources->of[arch->arguments[i]];
	for (; lost; lost &= lost - 1)
		sources->of[__builtin_ctz(lost)] = 0;
	if (insn->kind == INSN_CALL)
		sources->of[search->arch->result] = 1ull
						    << search->call_bit[insn - search->code->insns];
}

static void reach(struct search *search, const struct insn *insn, const struct sources *sources)
{
	size_t index;
	bool changed;

	if (!insn)
		return;
	index = insn - search->code->insns;
	changed = !search->reached[index];
	search->reached[index] = true;
	for (size_t i = 0; i < G_N_ELEMENTS(sources->of); i++) {
		changed |= sources->of[i] & ~search->before[index].of[i];
		search->before[index].of[i] |= sources->of[i];
	}
	if (changed)
		g_ptr_array_add(search->pending, (gpointer)insn);
}

static void visit(struct search *search, const struct insn *insn)
{
	const struct code *code = search->code;
	struct sources sources = search->before[insn - code->insns];
	g_autoptr(GPtrArray) next = NULL;
	bool leaves;

	step(search, insn, &sources);
	if (insn->kind == INSN_RETURN) {
		search->returned |= sources.of[search->arch->result];
		return;
	}
	if (insn->kind != INSN_JUMP && insn->kind != INSN_BRANCH && !insn->patched_target) {
		reach(search, code__next(code, insn), &sources);
		return;
	}
	next = code__successors(code, insn, &leaves);
	if (leaves)
		search->returned |= 1ull << search->call_bit[insn - code->insns];
	for (guint i = 0; i < next->len; i++)
		reach(search, next->pdata[i], &sources);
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
	g_autofree struct sources *before = g_new0(struct sources, code->count);
	g_autofree uint8_t *call_bit = g_new0(uint8_t, code->count);
	g_autofree bool *reached = g_new0(bool, code->count);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	struct search search = {
		code, code->arch, before, call_bit, reached, pending, 0, 0, false
	};

	for (size_t i = 0, count = 0; i < code->count; i++) {
		if (may_call(code, &code->insns[i]))
			call_bit[i] = 1 + count++ % CALL_BITS;
		search.lends_stack |= lends_stack(search.arch, &code->insns[i]);
	}
	reach(&search, code__at(code, code->function->address), &(struct sources){ 0 });
	while (pending->len)
		visit(&search, g_ptr_array_steal_index_fast(pending, pending->len - 1));
	for (size_t i = 0; i < code->count; i++) {
		if (call_bit[i] && search.returned & 1ull << call_bit[i])
			g_ptr_array_add(returned, (gpointer)&code->insns[i]);
		if (used && call_bit[i] && (search.returned | search.used) & 1ull << call_bit[i])
			g_ptr_array_add(used, (gpointer)&code->insns[i]);
	}
	return search.returned & OWN_ERROR;
}
