/* Finds what a function can return, by following where each register's value may come from. */
#include <string.h>

#include "locate/origin/origin_flow.h"

/* A set of sources: an error made here, and one bit for each call, shared when they run out. */
#define OWN_ERROR 1ull
#define CALL_BITS 63

/* After the registers, all of the stack shares one place, and all other pointers in memory another.
 */
enum {
	SPILLS = REGISTER_COUNT,
	POINTERS,
	POINTER_OFFSETS, /* no sources, but a bit for each displacement at which some were stored */
	PLACE_COUNT,
};

struct sources {
	uint64_t of[PLACE_COUNT];
};

struct search {
	const struct code *code;
	const struct abi *abi;
	struct sources *before; /* for each instruction */
	uint8_t *call_bit;
	bool *reached;
	GPtrArray *pending;
	uint64_t returned;
	uint64_t used;
	bool lends_stack;
};

static bool is_spill(const struct abi *abi, const struct insn_operand *operand)
{
	return operand->kind == OPERAND_MEMORY &&
	       (operand->base == abi->stack || operand->base == abi->frame);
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
	if (is_spill(search->abi, operand) &&
	    (operand->size != 4 || (operand->base == search->abi->stack && !search->lends_stack)))
		return sources->of[SPILLS];
	/* As in `p->x = f(); if (IS_ERR(p->x)) { log(); return PTR_ERR(p->x); }`. */
	if (offset_bit(operand) & sources->of[POINTER_OFFSETS])
		return sources->of[POINTERS];
	/* An int in memory may be a status that another thread or a callee left there. */
	return operand->kind == OPERAND_MEMORY && operand->size == 4 ? OWN_ERROR : 0;
}

static uint64_t result_of(const struct search *search, const struct sources *sources,
			  const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];

	switch (insn->operation) {
	case OP_MOVE:
	case OP_MOVE_SIGNED:
		return sources_of(search, sources, from);
	case OP_ADDRESS:
		return result__errno(from->value) ? OWN_ERROR : 0;
	case OP_SUBTRACT_BORROW:
	case OP_NEGATE:
	case OP_NOT:
		/* `x ? 0 : -EPERM` is compiled to these. */
		return OWN_ERROR;
	case OP_SUBTRACT:
		if (from->kind == OPERAND_IMMEDIATE)
			return OWN_ERROR;
		return 0;
	case OP_MOVE_IF:
	case OP_ADD:
	case OP_AND:
	case OP_OR:
		return sources_of(search, sources, to) | sources_of(search, sources, from);
	default:
		return 0;
	}
}

/* The sources of what @insn looks at, stores or passes on, as opposed to merely copies. */
static uint64_t used_by(const struct search *search, const struct sources *sources,
			const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];
	uint64_t used = 0;

	switch (insn->operation) {
	case OP_CALL:
		for (int i = 0; i < search->abi->argument_count; i++)
			used |= sources->of[search->abi->arguments[i]];
		return used;
	case OP_MOVE:
	case OP_MOVE_SIGNED:
		return insn->writes_memory ? sources_of(search, sources, from) : 0;
	case OP_ADDRESS:
		return from->base == REGISTER_NONE ? 0 : sources->of[from->base];
	case OP_XOR:
	case OP_SET_IF:
	case OP_PUSH:
	case OP_POP:
	case OP_NOP:
		return 0;
	default:
		return sources_of(search, sources, to) | sources_of(search, sources, from);
	}
}

static void step(struct search *search, const struct insn *insn, struct sources *sources)
{
	const struct insn_operand *to = &insn->operands[0];
	uint64_t result = result_of(search, sources, insn);

	search->used |= used_by(search, sources, insn);
	for (int i = 0; i < REGISTER_COUNT; i++) {
		if (insn->writes & 1u << i)
			sources->of[i] = to->kind == OPERAND_REGISTER && to->base == i ? result : 0;
	}
	if (insn->writes_memory && is_spill(search->abi, to)) {
		sources->of[SPILLS] |= result;
	} else if (insn->writes_memory && result && offset_bit(to)) {
		sources->of[POINTERS] |= result;
		sources->of[POINTER_OFFSETS] |= offset_bit(to);
	}
	if (insn->operation == OP_CALL)
		sources->of[search->abi->result] = 1ull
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
	if (insn->operation == OP_RETURN) {
		search->returned |= sources.of[search->abi->result];
		return;
	}
	if (insn->operation != OP_JUMP && insn->operation != OP_BRANCH && !insn->patched_target) {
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
	if (insn->operation == OP_JUMP || insn->operation == OP_BRANCH)
		return !code__at(code, insn->target);
	return insn->operation == OP_CALL;
}

/* Whether it takes the address of a local variable, or so it seems. */
static bool lends_stack(const struct abi *abi, const struct insn *insn)
{
	const struct insn_operand *from = &insn->operands[1];

	return from->base == abi->stack &&
	       (from->kind == OPERAND_REGISTER || insn->operation == OP_ADDRESS);
}

bool code__makes_errors(const struct code *code, GPtrArray *returned, GPtrArray *used)
{
	g_autofree struct sources *before = g_new0(struct sources, code->count);
	g_autofree uint8_t *call_bit = g_new0(uint8_t, code->count);
	g_autofree bool *reached = g_new0(bool, code->count);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	struct search search = {
		code, insn__abi(), before, call_bit, reached, pending, 0, 0, false
	};

	for (size_t i = 0, count = 0; i < code->count; i++) {
		if (may_call(code, &code->insns[i]))
			call_bit[i] = 1 + count++ % CALL_BITS;
		search.lends_stack |= lends_stack(search.abi, &code->insns[i]);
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
