/* arm64: its conventions, its relocations, and the idioms of its compilers and of its kernel. */
#include "locate/arch/arm64.h"

#include <elf.h>
#include <string.h>

/* How far before an indirect jump its table and its range check are looked for. */
#define LOOK_BACK 16

#define BRANCH_REACH (1 << 27)
#define JUMP_TO_X16 0xd61f0200
#define CALL_X16 0xd63f0200

/*
 * The compiler leaves two no-ops, after a landing pad if there is one. In memory the first saves
 * the link register, and the second may be a call. Older kernels call _mcount in their prologues.
 */
static bool is_tracer_hook(const struct insn *insn, uint64_t offset, const char *callee,
			   bool in_memory)
{
	const struct effect *effect = insn->effects;

	if (!g_strcmp0(callee, "_mcount"))
		return true;
	if (!in_memory)
		return offset == INSN_BYTES && insn->kind == INSN_NOP;
	if (insn->kind == INSN_CALL)
		return offset && offset <= 2UL * INSN_BYTES && insn[-1].kind == INSN_NOP;
	return offset <= INSN_BYTES && effect->operation == OP_MOVE &&
	       operand__is_register(&effect->to, X9) && operand__is_register(&effect->a, LINK);
}

/* A module reaches what is far from it through "adrp x16, f; add x16, x16, f; br x16". */
static uint64_t veneer_target(const struct insn *insns, size_t count)
{
	const struct effect *page, *sum;

	if (count < 3)
		return 0;
	page = insns[0].effects;
	sum = insns[1].effects;
	if (page->operation != OP_PAGE || sum->operation != OP_ADDRESS ||
	    sum->a.base != page->to.base || insns[2].kind != INSN_JUMP ||
	    !operand__is_register(&insns[2].effects->a, sum->to.base))
		return 0;
	return page->a.value + sum->a.value;
}

/* The instruction that runs before @insn: the one that falls through to it, or a branch to it. */
static const struct insn *before(const struct insn *first, const struct insn *end,
				 const struct insn *insn)
{
	if (insn > first && insn[-1].kind != INSN_JUMP && insn[-1].kind != INSN_RETURN)
		return insn - 1;
	for (const struct insn *from = first; from < end; from++)
		if (from->target == insn->address)
			return from;
	return NULL;
}

static const struct effect *last_effect(const struct insn *insn)
{
	return &insn->effects[insn->effect_count ? insn->effect_count - 1 : 0];
}

static const struct insn *writer_of(const struct insn *first, const struct insn *insn,
				    const struct insn_operand *operand)
{
	for (const struct insn *at = insn; at-- > first && insn - at <= LOOK_BACK;)
		if (at->writes & operand__bit(operand))
			return at;
	return NULL;
}

/* Tables lie back to back, so only the range check tells where one ends. */
static uint64_t table_length(const struct insn *first, const struct insn *end,
			     const struct insn *insn)
{
	bool ranged = false;

	for (int i = 0; i < LOOK_BACK && (insn = before(first, end, insn)); i++) {
		const struct effect *check = insn->effects;

		ranged |= insn->reads_flags && (insn->condition & ~1) == COND_ABOVE;
		if (ranged && insn->writes_flags)
			return check->operation == OP_SUBTRACT &&
					       check->b.kind == OPERAND_IMMEDIATE ?
				       (uint64_t)check->b.value + 1 :
				       UINT64_MAX;
	}
	return UINT64_MAX;
}

/*
 * A table holds distances from a place in the code. gcc writes "ldrb w0, [table, index]; adr x1,
 * place; add x0, x1, w0, sxtb #2; br x0", and clang's entries of one or two bytes are unsigned.
 */
static bool find_table(const struct insn *first, const struct insn *end, const struct insn *jump,
		       struct jump_table *table)
{
	const struct insn *sum = writer_of(first, jump, &jump->effects->a), *place, *load;
	const struct effect *entry;

	if (!sum || last_effect(sum)->operation != OP_ADD)
		return false;
	place = writer_of(first, sum, &last_effect(sum)->a);
	load = writer_of(first, sum, sum->effect_count > 1 ? &sum->effects->a : &sum->effects->b);
	if (!place || !load || place->effects->operation != OP_ADDRESS ||
	    place->effects->a.base != REGISTER_NONE)
		return false;
	entry = last_effect(load);
	*table = (struct jump_table){
		entry->a.value,
		table_length(first, end, load),
		entry->a.size,
		place->effects->a.value,
		.scale = 1,
		.is_unsigned =
			entry->operation == OP_MOVE && sum->effects->operation != OP_MOVE_SIGNED,
	};
	for_each_effect(effect, sum)
		if (effect->operation == OP_SHIFT_LEFT)
			table->scale <<= effect->b.value & 7;
	return entry->a.kind == OPERAND_MEMORY && entry->a.base == REGISTER_NONE &&
	       entry->a.index != REGISTER_NONE;
}

static uint32_t with_field(uint32_t word, unsigned first, unsigned count, uint64_t value)
{
	uint32_t mask = ((1U << count) - 1) << first;

	return (word & ~mask) | ((uint32_t)value << first & mask);
}

static uint32_t with_distance(uint32_t word, uint64_t distance)
{
	return with_field(with_field(word, 29, 2, distance), 5, 19, distance >> 2);
}

/* The relocated instruction or 32-bit number. */
static uint32_t relocated(unsigned type, uint64_t value, uint64_t place, uint32_t word)
{
	uint64_t distance = value - place, in_page = value & 0xfff;

	switch (type) {
	case R_AARCH64_PREL32:
		return distance;
	case R_AARCH64_CALL26:
	case R_AARCH64_JUMP26:
		/* Out of reach, as an import that found no room is, its target is left unknown. */
		if (distance + BRANCH_REACH >= 2UL * BRANCH_REACH)
			return type == R_AARCH64_CALL26 ? CALL_X16 : JUMP_TO_X16;
		return with_field(word, 0, 26, distance >> 2);
	case R_AARCH64_CONDBR19:
	case R_AARCH64_LD_PREL_LO19:
		return with_field(word, 5, 19, distance >> 2);
	case R_AARCH64_TSTBR14:
		return with_field(word, 5, 14, distance >> 2);
	case R_AARCH64_ADR_PREL_LO21:
		return with_distance(word, distance);
	case R_AARCH64_ADR_PREL_PG_HI21:
	case R_AARCH64_ADR_PREL_PG_HI21_NC:
		return with_distance(word, (value >> 12) - (place >> 12));
	case R_AARCH64_ADD_ABS_LO12_NC:
	case R_AARCH64_LDST8_ABS_LO12_NC:
		return with_field(word, 10, 12, in_page);
	case R_AARCH64_LDST16_ABS_LO12_NC:
	case R_AARCH64_LDST32_ABS_LO12_NC:
	case R_AARCH64_LDST64_ABS_LO12_NC:
		return with_field(word, 10, 12, in_page >> (word >> 30));
	default:
		return word;
	}
}

static void relocate(unsigned type, uint64_t value, uint64_t place, uint8_t *bytes, size_t room)
{
	uint32_t word;

	if (type == R_AARCH64_ABS64 && room >= sizeof(value)) {
		value = GUINT64_TO_LE(value);
		memcpy(bytes, &value, sizeof(value));
	} else if (room >= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		word = GUINT32_TO_LE(relocated(type, value, place, GUINT32_FROM_LE(word)));
		memcpy(bytes, &word, sizeof(word));
	}
}

const struct arch arch_arm64 = {
	.name = "aarch64",
	.elf_machine = EM_AARCH64,
	.register_count = 32,
	.result = 0,
	.stack = SP,
	.frame = FRAME,
	.argument_count = 8,
	.arguments = { 0, 1, 2, 3, 4, 5, 6, 7 },
	.clobbered = ((1U << 19) - 1) | 1U << LINK,
	.signs_returns = true,
	.saved_at = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
		      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31 },
	.flags_at = 33,
	.ip_at = 32,
	.result_name = "x0",
	.saved_words = 34,
	.holds = arm64__holds,
	/* Of 52-bit addresses, with the lowest tag that memory tagging puts in the top byte. */
	.kernel_start = 0xf0f0000000000000,
	/* A call reaches 128 MiB. */
	.imports_start = 0xffff80009f310000,
	.sections_start = 0xffff8000a5310000,
	.alternative_size = 12,
	.relocate = relocate,
	.decode = arm64__decode,
	.veneer_target = veneer_target,
	.is_tracer_hook = is_tracer_hook,
	.find_table = find_table,
};
