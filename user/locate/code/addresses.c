/*
 * Where an instruction has no room for an address, code builds it in a register: first its page,
 * then the rest, and often the distance from there to a neighbouring variable. This follows such
 * registers, and writes the whole address into each instruction that uses one.
 */
#include "locate/code/addresses.h"

#include <string.h>

#define WORD 8
#define PAGE_MASK 0xfff

/* After the registers come the lowest words of the stack, to which they may be spilled. */
#define SLOT_COUNT 32
#define PLACE_COUNT (REGISTER_COUNT + SLOT_COUNT)
#define NO_PLACE (-1)

/*
 * A place holds a distance from the function in its low half, and the complement in its high half.
 * Merging two different ones with OR therefore gives neither.
 */
#define UNKNOWN UINT64_MAX

struct search {
	struct code *code;
	struct insn *decoded; /* as the architecture gave them */
	int64_t lent; /* a callee may write the stack from this offset up */
};

static uint64_t pack(const struct search *search, uint64_t address)
{
	int64_t distance = address - search->code->function->address;

	return distance == (int32_t)distance ? (uint64_t)~distance << 32 | (uint32_t)distance :
					       UNKNOWN;
}

static bool is_known(const uint64_t *places, int place)
{
	return place != NO_PLACE && !(places[place] >> 32 & places[place]);
}

static uint64_t unpack(const struct search *search, uint64_t packed)
{
	return search->code->function->address + (int32_t)packed;
}

static int register_place(int number)
{
	return number >= 0 && number < REGISTER_COUNT ? number : NO_PLACE;
}

static int place_of(const struct search *search, const struct insn_operand *operand)
{
	if (operand->kind == OPERAND_REGISTER)
		return register_place(operand->base);
	if (operand->kind != OPERAND_MEMORY || operand->base != search->code->arch->stack ||
	    operand->index != REGISTER_NONE || operand->value < 0 || operand->value >= search->lent)
		return NO_PLACE;
	return REGISTER_COUNT + operand->value / WORD;
}

static void make_absolute(const struct search *search, const uint64_t *places,
			  struct insn_operand *memory)
{
	if (memory->kind != OPERAND_MEMORY)
		return;
	if (is_known(places, register_place(memory->base))) {
		memory->value += unpack(search, places[memory->base]);
		memory->base = REGISTER_NONE;
	} else if (memory->scale == 1 && is_known(places, register_place(memory->index))) {
		memory->value += unpack(search, places[memory->index]);
		memory->index = memory->base;
		memory->base = REGISTER_NONE;
	}
}

static void apply(const struct search *search, struct effect *effect, uint64_t *places)
{
	struct insn_operand *a = &effect->a;
	int from = place_of(search, a), to = place_of(search, &effect->to);
	uint64_t value = UNKNOWN;

	make_absolute(search, places, a);
	make_absolute(search, places, &effect->to);
	if (effect->operation == OP_MOVE && a->size == WORD && is_known(places, from))
		value = places[from];
	if ((effect->operation == OP_PAGE || effect->operation == OP_ADDRESS) &&
	    a->base == REGISTER_NONE && a->index == REGISTER_NONE)
		value = pack(search, a->value);
	if (to != NO_PLACE)
		places[to] = value;

	/* A page alone is the address of nothing. */
	if (effect->operation == OP_PAGE)
		*effect = (struct effect){ OP_UNKNOWN, WORD, FLAGS_KEPT, effect->to };
	else if (effect->to.kind == OPERAND_MEMORY && value != UNKNOWN &&
		 unpack(search, value) & PAGE_MASK)
		*a = operand__immediate(unpack(search, value), WORD);
}

/* The last visit of an instruction knows what all ways to it have in common. */
static void step(void *context, const struct insn *visited, bool leaves G_GNUC_UNUSED,
		 uint64_t *places)
{
	const struct search *search = context;
	const struct arch *arch = search->code->arch;
	size_t index = visited - search->code->insns;
	struct insn *insn = &search->code->insns[index];

	for (unsigned i = 0; i < insn->effect_count; i++) {
		insn->effects[i] = search->decoded[index].effects[i];
		apply(search, &insn->effects[i], places);
	}
	for (uint32_t lost = insn->kind == INSN_CALL ? insn->writes : insn->clobbers; lost;
	     lost &= lost - 1)
		places[__builtin_ctz(lost)] = UNKNOWN;
	for (int i = REGISTER_COUNT; i < PLACE_COUNT && insn->writes & 1U << arch->stack; i++)
		places[i] = UNKNOWN;
}

void code__join_addresses(struct code *code)
{
	struct search search = { code, .lent = (int64_t)SLOT_COUNT * WORD };
	const struct arch *arch = code->arch;
	uint64_t unknown[PLACE_COUNT], places[PLACE_COUNT];
	bool has_pages = false;

	for (const struct insn *insn = code->insns; insn < code->insns + code->count; insn++) {
		for_each_effect(effect, insn) {
			has_pages |= effect->operation == OP_PAGE;
			if (effect->operation == OP_ADDRESS && effect->a.base == arch->stack &&
			    effect->to.base != arch->stack && effect->to.base != arch->frame)
				search.lent = MIN(search.lent, effect->a.value);
		}
	}
	if (!has_pages)
		return;
	search.decoded = g_memdup2(code->insns, code->count * sizeof(struct insn));
	/* This is all that is known of code to which no way is found. */
	memset(unknown, 0xff, sizeof(unknown));
	for (size_t i = 0; i < code->count; i++)
		step(&search, &code->insns[i], false, memcpy(places, unknown, sizeof(places)));
	code__propagate(code, code__at(code, code->function->address), unknown, PLACE_COUNT, step,
			&search);
	g_free(search.decoded);
}
