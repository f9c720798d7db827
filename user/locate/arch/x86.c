/* x86-64: its conventions, and its instructions, as Capstone decodes them, in neutral terms. */
#include <capstone/capstone.h>
#include <elf.h>
#include <string.h>

#include "locate/arch/arch.h"

/* clang-format off */
enum { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14, R15, REGISTERS };
/* clang-format on */

#define BIT(n) (1u << (n))
#define HIGH_BYTE 4

/* How far before an indirect jump its table and its range check are looked for. */
#define LOOK_BACK 8

#define LEGACY(x)                                                                                \
	{                                                                                        \
		X86_REG_R##x##X, X86_REG_E##x##X, X86_REG_##x##X, X86_REG_##x##L, X86_REG_##x##H \
	}
#define POINTER(x)                                                      \
	{                                                               \
		X86_REG_R##x, X86_REG_E##x, X86_REG_##x, X86_REG_##x##L \
	}
#define NUMBERED(n)                                                             \
	{                                                                       \
		X86_REG_R##n, X86_REG_R##n##D, X86_REG_R##n##W, X86_REG_R##n##B \
	}

static const x86_reg register_parts[REGISTERS][HIGH_BYTE + 1] = {
	LEGACY(A),    LEGACY(D),    LEGACY(C),	  LEGACY(B),	POINTER(SI),  POINTER(DI),
	POINTER(BP),  POINTER(SP),  NUMBERED(8),  NUMBERED(9),	NUMBERED(10), NUMBERED(11),
	NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
};

/* How an instruction's operands x, y and z become effects. */
enum form {
	FORM_OTHER,
	FORM_NONE,
	FORM_COPY, /* x = op y */
	FORM_UPDATE, /* x = x op y, or x = y op z; a missing y is 1 */
	FORM_COMPARE, /* x op y */
	FORM_MOVE_IF,
	FORM_SET_IF,
	FORM_GO, /* to x */
};

#define CONDITIONAL(suffix, test)                                                  \
	[X86_INS_J##suffix] = { FORM_GO, .kind = INSN_BRANCH, .condition = test }, \
	[X86_INS_CMOV##suffix] = { FORM_MOVE_IF, .condition = test },              \
	[X86_INS_SET##suffix] = { FORM_SET_IF, .condition = test }

static const struct translation {
	uint8_t form, operation, flags, kind, condition;
} translations[X86_INS_ENDING] = {
	[X86_INS_NOP] = { FORM_NONE, .kind = INSN_NOP },
	[X86_INS_ENDBR64] = { FORM_NONE, .kind = INSN_NOP },
	[X86_INS_MOV] = { FORM_COPY, OP_MOVE },
	[X86_INS_MOVABS] = { FORM_COPY, OP_MOVE },
	[X86_INS_MOVZX] = { FORM_COPY, OP_MOVE },
	[X86_INS_MOVSX] = { FORM_COPY, OP_MOVE_SIGNED },
	[X86_INS_MOVSXD] = { FORM_COPY, OP_MOVE_SIGNED },
	[X86_INS_LEA] = { FORM_COPY, OP_ADDRESS },
	[X86_INS_ADD] = { FORM_UPDATE, OP_ADD, FLAGS_ADD },
	[X86_INS_INC] = { FORM_UPDATE, OP_ADD, FLAGS_ADD },
	[X86_INS_SUB] = { FORM_UPDATE, OP_SUBTRACT, FLAGS_SUBTRACT },
	[X86_INS_DEC] = { FORM_UPDATE, OP_SUBTRACT, FLAGS_SUBTRACT },
	[X86_INS_AND] = { FORM_UPDATE, OP_AND, FLAGS_LOGIC },
	[X86_INS_OR] = { FORM_UPDATE, OP_OR, FLAGS_LOGIC },
	[X86_INS_XOR] = { FORM_UPDATE, OP_XOR, FLAGS_LOGIC },
	[X86_INS_SHL] = { FORM_UPDATE, OP_SHIFT_LEFT, FLAGS_RESULT },
	[X86_INS_SAL] = { FORM_UPDATE, OP_SHIFT_LEFT, FLAGS_RESULT },
	[X86_INS_SHR] = { FORM_UPDATE, OP_SHIFT_RIGHT, FLAGS_RESULT },
	[X86_INS_SAR] = { FORM_UPDATE, OP_SHIFT_RIGHT_SIGNED, FLAGS_RESULT },
	[X86_INS_IMUL] = { FORM_UPDATE, OP_MULTIPLY, FLAGS_UNKNOWN },
	[X86_INS_NOT] = { FORM_UPDATE, OP_NOT },
	[X86_INS_BSWAP] = { FORM_UPDATE, OP_SWAP_BYTES },
	[X86_INS_CMP] = { FORM_COMPARE, OP_SUBTRACT, FLAGS_SUBTRACT },
	[X86_INS_TEST] = { FORM_COMPARE, OP_AND, FLAGS_LOGIC },
	[X86_INS_CALL] = { FORM_GO, .kind = INSN_CALL },
	[X86_INS_JMP] = { FORM_GO, .kind = INSN_JUMP },
	[X86_INS_RET] = { FORM_NONE, .kind = INSN_RETURN },
	[X86_INS_UD2] = { FORM_NONE, .kind = INSN_TRAP },
	[X86_INS_INT3] = { FORM_NONE, .kind = INSN_TRAP },
	CONDITIONAL(E, COND_EQUAL),
	CONDITIONAL(NE, COND_NOT_EQUAL),
	CONDITIONAL(B, COND_BELOW),
	CONDITIONAL(AE, COND_ABOVE_EQUAL),
	CONDITIONAL(A, COND_ABOVE),
	CONDITIONAL(BE, COND_BELOW_EQUAL),
	CONDITIONAL(L, COND_LESS),
	CONDITIONAL(GE, COND_GREATER_EQUAL),
	CONDITIONAL(G, COND_GREATER),
	CONDITIONAL(LE, COND_LESS_EQUAL),
	CONDITIONAL(S, COND_NEGATIVE),
	CONDITIONAL(NS, COND_NOT_NEGATIVE),
	CONDITIONAL(O, COND_OVERFLOW),
	CONDITIONAL(NO, COND_NO_OVERFLOW),
	CONDITIONAL(P, COND_OTHER),
	CONDITIONAL(NP, COND_NOT_OTHER),
};

static csh capstone;
static int8_t register_numbers[X86_REG_ENDING];

static bool holds(enum condition condition, uint64_t flags)
{
	bool carry = flags & BIT(0), parity = flags & BIT(2), zero = flags & BIT(6);
	bool sign = flags & BIT(7), overflow = flags & BIT(11);
	const bool table[] = {
		[COND_EQUAL] = zero,
		[COND_BELOW] = carry,
		[COND_ABOVE] = !carry && !zero,
		[COND_LESS] = sign != overflow,
		[COND_GREATER] = !zero && sign == overflow,
		[COND_NEGATIVE] = sign,
		[COND_OVERFLOW] = overflow,
		[COND_OTHER] = parity,
	};

	return table[condition & ~1] != (condition & 1);
}

static bool open_capstone(void)
{
	if (capstone)
		return true;
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &capstone) != CS_ERR_OK)
		return false;
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
	memset(register_numbers, REGISTER_NONE, sizeof(register_numbers));
	for (int number = 0; number < REGISTERS; number++) {
		for (size_t i = 0; i < G_N_ELEMENTS(register_parts[0]); i++)
			register_numbers[register_parts[number][i]] = number;
	}
	register_numbers[X86_REG_INVALID] = REGISTER_NONE;
	return true;
}

static struct insn_operand translate_operand(const cs_insn *raw, int index)
{
	const cs_x86_op *from = &raw->detail->x86.operands[index];
	struct insn_operand operand;

	if (index >= raw->detail->x86.op_count)
		return operand__register(REGISTER_NONE, 0);
	if (from->type == X86_OP_IMM)
		return operand__immediate(size__signed(from->imm, from->size), from->size);
	if (from->type == X86_OP_REG) {
		operand = operand__register(register_numbers[from->reg], from->size);
		if (operand.kind && from->reg == register_parts[operand.base][HIGH_BYTE])
			operand.shift = 8;
		return operand;
	}
	operand = operand__memory(register_numbers[from->mem.base], from->mem.disp, from->size);
	operand.index = register_numbers[from->mem.index];
	operand.scale = from->mem.scale;
	operand.unreadable = from->mem.segment == X86_REG_GS;
	if (from->mem.base == X86_REG_RIP)
		operand.value += raw->address + raw->size;
	return operand;
}

#define EFFECT(operation, size, flags, ...) \
	insn__add(insn, (struct effect){ operation, size, flags, __VA_ARGS__ })

/* Capstone 4 has the access of common instructions wrong, so it is asked only about the rest. */
static void translate_unknown(const cs_insn *raw, struct insn *insn, struct insn_operand x,
			      struct insn_operand y)
{
	/* Capstone 4 leaves out what cmpxchg writes. */
	bool flags = raw->id == X86_INS_CMPXCHG, writes;
	uint8_t read_count, written_count = 0;
	cs_regs read, written;

	insn->clobbers = flags ? BIT(RAX) : 0;
	cs_regs_access(capstone, raw, read, &read_count, written, &written_count);
	for (int i = 0; i < written_count; i++) {
		flags |= written[i] == X86_REG_EFLAGS;
		if (register_numbers[written[i]] != REGISTER_NONE)
			insn->clobbers |= BIT(register_numbers[written[i]]);
	}
	writes = x.kind == OPERAND_REGISTER ? insn->clobbers & BIT(x.base) :
					      raw->detail->x86.operands[0].access != CS_AC_READ;
	if (x.kind == OPERAND_REGISTER)
		insn->clobbers &= ~BIT(x.base);
	EFFECT(OP_UNKNOWN, x.size, flags ? FLAGS_UNKNOWN : FLAGS_KEPT,
	       writes ? x : (struct insn_operand){}, y.kind == OPERAND_IMMEDIATE ? x : y, x);
}

/* The instructions that have no form of their own. */
static void translate_other(const cs_insn *raw, struct insn *insn, struct insn_operand x,
			    struct insn_operand y)
{
	struct insn_operand first = operand__register(REGISTER_SCRATCH, 8), none = {};
	struct insn_operand second = operand__register(REGISTER_SCRATCH + 1, 8);
	struct insn_operand zero = operand__immediate(0, 1), one = operand__immediate(1, 1);
	struct insn_operand top = operand__register(RSP, 8);
	int size = x.size;

	switch (raw->id) {
	case X86_INS_CDQE:
	case X86_INS_CWDE:
		size = raw->id == X86_INS_CDQE ? 8 : 4;
		EFFECT(OP_MOVE_SIGNED, size, FLAGS_KEPT, operand__register(RAX, size),
		       operand__register(RAX, size / 2));
		return;
	case X86_INS_NEG:
		EFFECT(OP_SUBTRACT, size, FLAGS_SUBTRACT, x, zero, x);
		return;
	case X86_INS_SBB:
		insn->condition = COND_BELOW;
		EFFECT(OP_SELECT, size, FLAGS_KEPT, first, one, zero);
		EFFECT(OP_SUBTRACT, size, FLAGS_KEPT, second, x, y);
		EFFECT(OP_SUBTRACT, size, FLAGS_RESULT, x, second, first);
		return;
	case X86_INS_XADD:
		EFFECT(OP_MOVE, size, FLAGS_KEPT, first, x);
		EFFECT(OP_ADD, size, FLAGS_ADD, x, first, y);
		EFFECT(OP_MOVE, size, FLAGS_KEPT, y, first);
		return;
	case X86_INS_BT:
		/* A bit number in a register may reach beyond the word that a probe would read. */
		x.unreadable |= y.kind != OPERAND_IMMEDIATE;
		EFFECT(OP_SHIFT_LEFT, size, FLAGS_KEPT, first, one, y);
		EFFECT(OP_AND, size, FLAGS_KEPT, first, x, first);
		EFFECT(OP_SUBTRACT, size, FLAGS_SUBTRACT, none, zero, first);
		return;
	case X86_INS_PUSH:
		EFFECT(OP_MOVE, 8, FLAGS_KEPT, operand__memory(RSP, -8, 8), x);
		EFFECT(OP_ADD, 8, FLAGS_KEPT, top, top, operand__immediate(-8, 8));
		return;
	case X86_INS_POP:
		EFFECT(OP_ADD, 8, FLAGS_KEPT, top, top, operand__immediate(8, 8));
		EFFECT(OP_MOVE, 8, FLAGS_KEPT, x, operand__memory(RSP, -8, 8));
		return;
	case X86_INS_ROL:
	case X86_INS_ROR:
		/* This is how compilers write a 16-bit byte swap. */
		if (size != 2 || y.kind != OPERAND_IMMEDIATE || y.value != 8)
			break;
		EFFECT(OP_SWAP_BYTES, size, FLAGS_UNKNOWN, x, x);
		return;
	}
	translate_unknown(raw, insn, x, y);
}

static void translate(const cs_insn *raw, struct insn *insn)
{
	struct insn_operand x = translate_operand(raw, 0), y = translate_operand(raw, 1);
	struct insn_operand z = translate_operand(raw, 2), none = {};
	struct translation how = translations[raw->id];
	int count = raw->detail->x86.op_count;

	*insn = (struct insn){ raw->address, 0, raw->size, how.kind, how.condition };
	/* With one operand, imul writes two registers. */
	switch (raw->id == X86_INS_IMUL && count == 1 ? FORM_OTHER : how.form) {
	case FORM_COPY:
		EFFECT(how.operation, x.size, how.flags, x, y);
		break;
	case FORM_UPDATE:
		if (count == 1 && how.operation >= OP_ADD)
			y = operand__immediate(1, x.size);
		EFFECT(how.operation, x.size, how.flags, x, count == 3 ? y : x, count == 3 ? z : y);
		break;
	case FORM_COMPARE:
		EFFECT(how.operation, x.size, how.flags, none, x, y);
		break;
	case FORM_MOVE_IF:
		EFFECT(OP_SELECT, x.size, FLAGS_KEPT, x, y, x);
		break;
	case FORM_SET_IF:
		EFFECT(OP_SELECT, 1, FLAGS_KEPT, x, operand__immediate(1, 1),
		       operand__immediate(0, 1));
		break;
	case FORM_GO:
		if (x.kind == OPERAND_IMMEDIATE)
			insn->target = raw->detail->x86.operands[0].imm;
		else
			EFFECT(OP_MOVE, 8, FLAGS_KEPT, none, x);
		break;
	case FORM_OTHER:
		translate_other(raw, insn, x, y);
	}
}

static void decode(const uint8_t *bytes, size_t left, uint64_t address, GArray *insns)
{
	static const uint8_t unused[4];
	cs_insn *raw = open_capstone() ? cs_malloc(capstone) : NULL;

	if (!raw)
		return;
	/* From memory, the last function of a module runs on into zeros. */
	while ((left < sizeof(unused) || memcmp(bytes, unused, sizeof(unused))) &&
	       cs_disasm_iter(capstone, &bytes, &left, &address, raw)) {
		g_array_set_size(insns, insns->len + 1);
		translate(raw, &g_array_index(insns, struct insn, insns->len - 1));
	}
	cs_free(raw, 1);
}

/* Mitigations send returns and indirect branches through thunks: "__x86_indirect_thunk_rax". */
static void see_through(struct insn *insn, const char *callee)
{
	if (g_str_has_suffix(callee, "_return_thunk") && insn->kind == INSN_JUMP) {
		insn->kind = INSN_RETURN;
		insn->target = 0;
	}
	if (!g_str_has_prefix(callee, "__x86_indirect_") || insn->kind == INSN_BRANCH)
		return;
	for (int number = 0; number < REGISTERS; number++) {
		if (strcmp(strrchr(callee, '_') + 1,
			   cs_reg_name(capstone, register_parts[number][0])))
			continue;
		EFFECT(OP_MOVE, 8, FLAGS_KEPT, {}, operand__register(number, 8));
		insn->target = 0;
	}
}

/* A file calls __fentry__. In memory that is a five-byte no-op, or a call of a trampoline. */
static bool is_tracer_hook(const struct insn *insn, uint64_t offset, const char *callee,
			   bool in_memory)
{
	if (insn->size != 5 || offset > 4)
		return false;
	if (insn->kind != INSN_CALL)
		return insn->kind == INSN_NOP && in_memory;
	return !callee || !strcmp(callee, "__fentry__") || g_str_has_prefix(callee, "ftrace_");
}

/* The kernel is not position independent: a table holds addresses, and is indexed in one step. */
static bool find_table(const struct insn *first, const struct insn *end G_GNUC_UNUSED,
		       const struct insn *jump, struct jump_table *table)
{
	const struct effect *load = jump->effects, *check = NULL;

	for (const struct insn *at = jump; at-- > first && jump - at <= LOOK_BACK;) {
		const struct effect *effect = at->effects;

		if (load == jump->effects && load->a.kind == OPERAND_REGISTER &&
		    at->writes & BIT(load->a.base))
			load = effect;
		/* Tables lie back to back, so only the range check tells where one ends. */
		if (!check && effect->operation == OP_SUBTRACT && !effect->to.kind &&
		    effect->b.kind == OPERAND_IMMEDIATE)
			check = effect;
	}
	*table = (struct jump_table){ load->a.value,
				      check ? (uint64_t)check->b.value + 1 : UINT64_MAX,
				      .entry_size = 8, .scale = 1 };
	return load->operation == OP_MOVE && load->a.kind == OPERAND_MEMORY &&
	       load->a.base == REGISTER_NONE && load->a.index != REGISTER_NONE &&
	       load->a.scale == 8;
}

static void relocate(unsigned type, uint64_t value, uint64_t place, uint8_t *bytes, size_t room)
{
	size_t size = type == R_X86_64_64 ? 8 : 4;

	if (type == R_X86_64_PC32 || type == R_X86_64_PLT32)
		value -= place;
	else if (type != R_X86_64_64 && type != R_X86_64_32 && type != R_X86_64_32S)
		return;
	value = GUINT64_TO_LE(value);
	if (size <= room)
		memcpy(bytes, &value, size);
}

const struct arch arch_x86_64 = {
	.name = "x86_64",
	.elf_machine = EM_X86_64,
	.register_count = REGISTERS,
	.result = RAX,
	.stack = RSP,
	.frame = RBP,
	.argument_count = 6,
	.arguments = { RDI, RSI, RDX, RCX, R8, R9 },
	.clobbered = BIT(RAX) | BIT(RCX) | BIT(RDX) | BIT(RSI) | BIT(RDI) | BIT(R8) | BIT(R9) |
		     BIT(R10) | BIT(R11),
	.call_frame_offset = 8,
	.saved_at = { 10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0 },
	.flags_at = 18,
	.ip_at = 16,
	.saved_words = 21,
	.result_name = "ax",
	.probe_skew = 1,
	.jump_probe_size = 5,
	.holds = holds,
	.kernel_start = 0xff00000000000000,
	/* In the top 2 GiB, as the code model needs, and unlike any ordinary constant. */
	.imports_start = 0xffffffff91370000,
	.sections_start = 0xffffffffa5310000,
	.current_task = (const char *const[]){ "current_task", "pcpu_hot", NULL },
	.relocate = relocate,
	.decode = decode,
	.see_through = see_through,
	.is_tracer_hook = is_tracer_hook,
	.find_table = find_table,
};
