/* Translates x86-64 instructions, as Capstone decodes them, into neutral terms. */
#include <capstone/capstone.h>
#include <string.h>

#include "locate/code/insn_private.h"

enum {
	RAX,
	RCX,
	RDX,
	RBX,
	RSP,
	RBP,
	RSI,
	RDI,
	R8,
	R9,
	R10,
	R11,
	R12,
	R13,
	R14,
	R15
};

#define BIT(n) (1u << (n))

static const struct abi abi = {
	.result = RAX,
	.stack = RSP,
	.frame = RBP,
	.argument_count = 6,
	.arguments = { RDI, RSI, RDX, RCX, R8, R9 },
	.clobbered = BIT(RAX) | BIT(RCX) | BIT(RDX) | BIT(RSI) | BIT(RDI) | BIT(R8) | BIT(R9) |
		     BIT(R10) | BIT(R11),
	.saved_at = { [R15] = 0,
		      [R14] = 1,
		      [R13] = 2,
		      [R12] = 3,
		      [RBP] = 4,
		      [RBX] = 5,
		      [R11] = 6,
		      [R10] = 7,
		      [R9] = 8,
		      [R8] = 9,
		      [RAX] = 10,
		      [RCX] = 11,
		      [RDX] = 12,
		      [RSI] = 13,
		      [RDI] = 14,
		      [RSP] = 19 },
	.flags_at = 18,
	.ip_at = 16,
	.from_dwarf = { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11, R12, R13, R14,
			R15 },
	.call_frame_offset = 8,
	.probe_skew = 1,
};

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

static const x86_reg register_parts[REGISTER_COUNT][5] = {
	LEGACY(A),    LEGACY(C),    LEGACY(D),	  LEGACY(B),	POINTER(SP),  POINTER(BP),
	POINTER(SI),  POINTER(DI),  NUMBERED(8),  NUMBERED(9),	NUMBERED(10), NUMBERED(11),
	NUMBERED(12), NUMBERED(13), NUMBERED(14), NUMBERED(15),
};

static const char *const register_names[REGISTER_COUNT] = {
	"rax", "rcx", "rdx", "rbx", "rsp", "rbp", "rsi", "rdi",
	"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15",
};

#define CONDITIONAL(suffix, condition)                      \
	[X86_INS_J##suffix] = { OP_BRANCH, condition },     \
	[X86_INS_CMOV##suffix] = { OP_MOVE_IF, condition }, \
	[X86_INS_SET##suffix] = { OP_SET_IF, condition }

static const struct meaning {
	uint8_t operation;
	uint8_t condition;
} meanings[X86_INS_ENDING] = {
	[X86_INS_NOP] = { OP_NOP },
	[X86_INS_ENDBR64] = { OP_NOP },
	[X86_INS_MOV] = { OP_MOVE },
	[X86_INS_MOVABS] = { OP_MOVE },
	[X86_INS_MOVZX] = { OP_MOVE },
	[X86_INS_MOVSX] = { OP_MOVE_SIGNED },
	[X86_INS_MOVSXD] = { OP_MOVE_SIGNED },
	[X86_INS_CDQE] = { OP_MOVE_SIGNED },
	[X86_INS_CWDE] = { OP_MOVE_SIGNED },
	[X86_INS_LEA] = { OP_ADDRESS },
	[X86_INS_ADD] = { OP_ADD },
	[X86_INS_INC] = { OP_ADD },
	[X86_INS_SUB] = { OP_SUBTRACT },
	[X86_INS_DEC] = { OP_SUBTRACT },
	[X86_INS_SBB] = { OP_SUBTRACT_BORROW },
	[X86_INS_AND] = { OP_AND },
	[X86_INS_OR] = { OP_OR },
	[X86_INS_XOR] = { OP_XOR },
	[X86_INS_SHL] = { OP_SHIFT_LEFT },
	[X86_INS_SAL] = { OP_SHIFT_LEFT },
	[X86_INS_SHR] = { OP_SHIFT_RIGHT },
	[X86_INS_SAR] = { OP_SHIFT_RIGHT_SIGNED },
	[X86_INS_IMUL] = { OP_MULTIPLY },
	[X86_INS_XADD] = { OP_EXCHANGE_ADD },
	[X86_INS_NOT] = { OP_NOT },
	[X86_INS_NEG] = { OP_NEGATE },
	[X86_INS_BSWAP] = { OP_SWAP_BYTES },
	[X86_INS_CMP] = { OP_COMPARE },
	[X86_INS_TEST] = { OP_TEST },
	[X86_INS_BT] = { OP_TEST_BIT },
	[X86_INS_PUSH] = { OP_PUSH },
	[X86_INS_POP] = { OP_POP },
	[X86_INS_CALL] = { OP_CALL },
	[X86_INS_JMP] = { OP_JUMP },
	[X86_INS_RET] = { OP_RETURN },
	[X86_INS_UD2] = { OP_TRAP },
	[X86_INS_INT3] = { OP_TRAP },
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
	CONDITIONAL(P, COND_PARITY),
	CONDITIONAL(NP, COND_NO_PARITY),
};

static csh capstone;
static int8_t register_numbers[X86_REG_ENDING];

const struct abi *insn__abi(void)
{
#ifdef __x86_64__
	return &abi;
#else
	return NULL;
#endif
}

bool insn__holds(enum condition condition, uint64_t flags)
{
	bool carry = flags & BIT(0), parity = flags & BIT(2), zero = flags & BIT(6);
	bool sign = flags & BIT(7), overflow = flags & BIT(11);
	const bool holds[] = {
		[COND_EQUAL] = zero,
		[COND_BELOW] = carry,
		[COND_ABOVE] = !carry && !zero,
		[COND_LESS] = sign != overflow,
		[COND_GREATER] = !zero && sign == overflow,
		[COND_NEGATIVE] = sign,
		[COND_OVERFLOW] = overflow,
		[COND_PARITY] = parity,
	};

	return holds[condition & ~1] != (condition & 1);
}

static bool open_capstone(void)
{
	if (capstone)
		return true;
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &capstone) != CS_ERR_OK)
		return false;
	cs_option(capstone, CS_OPT_DETAIL, CS_OPT_ON);
	memset(register_numbers, REGISTER_NONE, sizeof(register_numbers));
	for (int number = 0; number < REGISTER_COUNT; number++) {
		for (size_t i = 0; i < G_N_ELEMENTS(register_parts[0]); i++)
			register_numbers[register_parts[number][i]] = number;
	}
	register_numbers[X86_REG_INVALID] = REGISTER_NONE;
	return true;
}

static struct insn_operand register_operand(int number, int size)
{
	return (struct insn_operand){ .kind = number == REGISTER_NONE ? OPERAND_NONE :
									OPERAND_REGISTER,
				      .size = size,
				      .base = number,
				      .index = REGISTER_NONE };
}

static struct insn_operand immediate_operand(int64_t value, int size)
{
	int unused = size && size < 8 ? 64 - 8 * size : 0;

	return (struct insn_operand){ .kind = OPERAND_IMMEDIATE,
				      .size = size,
				      .base = REGISTER_NONE,
				      .index = REGISTER_NONE,
				      .value = (int64_t)((uint64_t)value << unused) >> unused };
}

static struct insn_operand translate_operand(const cs_insn *raw, const cs_x86_op *from)
{
	struct insn_operand operand;

	if (from->type == X86_OP_IMM)
		return immediate_operand(from->imm, from->size);
	if (from->type == X86_OP_REG) {
		operand = register_operand(register_numbers[from->reg], from->size);
		if (operand.base != REGISTER_NONE && from->reg == register_parts[operand.base][4])
			operand.shift = 8;
		return operand;
	}
	return (struct insn_operand){
		.kind = OPERAND_MEMORY,
		.size = from->size,
		.base = register_numbers[from->mem.base],
		.index = register_numbers[from->mem.index],
		.scale = from->mem.scale,
		.per_cpu = from->mem.segment == X86_REG_GS,
		.value = from->mem.disp +
			 (from->mem.base == X86_REG_RIP ? raw->address + raw->size : 0),
	};
}

/* Spells out the operands that x86 leaves implicit. */
static void complete_operands(const cs_insn *raw, struct insn *insn)
{
	struct insn_operand *operands = insn->operands;
	bool single = raw->detail->x86.op_count == 1;

	switch (raw->id) {
	case X86_INS_CDQE:
	case X86_INS_CWDE:
		operands[0] = register_operand(RAX, raw->id == X86_INS_CDQE ? 8 : 4);
		operands[1] = register_operand(RAX, operands[0].size / 2);
		break;
	case X86_INS_INC:
	case X86_INS_DEC:
	case X86_INS_SHL:
	case X86_INS_SAL:
	case X86_INS_SHR:
	case X86_INS_SAR:
		if (single)
			operands[1] = immediate_operand(1, operands[0].size);
		break;
	case X86_INS_IMUL:
		if (single)
			insn->operation = OP_OTHER;
		break;
	case X86_INS_ROL:
	case X86_INS_ROR:
		/* This is how compilers write a 16-bit byte swap. */
		if (operands[0].size == 2 && operands[1].kind == OPERAND_IMMEDIATE &&
		    operands[1].value == 8)
			insn->operation = OP_SWAP_BYTES;
		break;
	}
}

static void ask_capstone_for_writes(const cs_insn *raw, struct insn *insn)
{
	uint8_t read_count, written_count = 0;
	cs_regs read, written;

	cs_regs_access(capstone, raw, read, &read_count, written, &written_count);
	for (int i = 0; i < written_count; i++) {
		if (written[i] == X86_REG_EFLAGS)
			insn->writes_flags = true;
		else if (register_numbers[written[i]] != REGISTER_NONE)
			insn->writes |= BIT(register_numbers[written[i]]);
	}
	/* Capstone 4 leaves this out. */
	if (raw->id == X86_INS_CMPXCHG) {
		insn->writes |= BIT(RAX);
		insn->writes_flags = true;
	}
	insn->writes_memory = insn->operands[0].kind == OPERAND_MEMORY &&
			      raw->detail->x86.operands[0].access != CS_AC_READ;
}

/* Capstone 4 has the access of common instructions wrong (test writes), so theirs is derived. */
static void find_writes(const cs_insn *raw, struct insn *insn)
{
	enum operation operation = insn->operation;

	if (operation == OP_OTHER) {
		ask_capstone_for_writes(raw, insn);
		return;
	}
	if ((operation >= OP_MOVE && operation <= OP_SWAP_BYTES) || operation == OP_POP) {
		insn->writes_memory = insn->operands[0].kind == OPERAND_MEMORY;
		if (insn->operands[0].kind == OPERAND_REGISTER)
			insn->writes = BIT(insn->operands[0].base);
	}
	if (operation == OP_EXCHANGE_ADD)
		insn->writes |= BIT(insn->operands[1].base);
	if (operation == OP_PUSH || operation == OP_POP)
		insn->writes |= BIT(RSP);
	if (operation == OP_CALL)
		insn->writes = abi.clobbered;
	insn->writes_flags =
		operation == OP_CALL || (operation >= OP_ADD && operation <= OP_TEST_BIT &&
					 operation != OP_NOT && raw->id != X86_INS_BSWAP);
}

/* Mitigations send returns and indirect branches through thunks: "__x86_indirect_thunk_rax". */
static void see_through_thunk(const char *name, struct insn *insn)
{
	if (g_str_has_suffix(name, "_return_thunk") && insn->operation == OP_JUMP) {
		insn->operation = OP_RETURN;
		insn->target = 0;
	}
	if (!g_str_has_prefix(name, "__x86_indirect_") || insn->operation == OP_BRANCH)
		return;
	for (int number = 0; number < REGISTER_COUNT; number++) {
		if (!strcmp(strrchr(name, '_') + 1, register_names[number])) {
			insn->operands[0] = register_operand(number, 8);
			insn->target = 0;
		}
	}
}

/* A file calls __fentry__. In memory that is a five-byte no-op, or a call of a trampoline. */
static bool is_tracer_hook(const struct symbol *part, const struct insn *insn)
{
	const struct symbol *callee;

	if (part->hot || insn->size != 5 || insn->address - part->address > 4)
		return false;
	if (insn->operation != OP_CALL)
		return insn->operation == OP_NOP && !image__path(part->image);
	callee = image__symbol_at(part->image, insn->target);
	return !callee || callee->address != insn->target || !strcmp(callee->name, "__fentry__") ||
	       g_str_has_prefix(callee->name, "ftrace_");
}

static void translate(const struct symbol *part, const cs_insn *raw, struct insn *insn)
{
	const cs_x86 *detail = &raw->detail->x86;
	const struct symbol *target;

	*insn = (struct insn){ .address = raw->address,
			       .size = raw->size,
			       .operation = meanings[raw->id].operation,
			       .condition = meanings[raw->id].condition };
	for (size_t i = 0; i < G_N_ELEMENTS(insn->operands); i++)
		insn->operands[i] = i < detail->op_count ?
					    translate_operand(raw, &detail->operands[i]) :
					    register_operand(REGISTER_NONE, 0);
	complete_operands(raw, insn);

	if (insn->operation < OP_CALL || insn->operation > OP_BRANCH ||
	    insn->operands[0].kind != OPERAND_IMMEDIATE)
		return;
	insn->target = detail->operands[0].imm;
	if (insn->target - part->address >= part->size &&
	    (target = image__symbol_at(part->image, insn->target)))
		see_through_thunk(target->name, insn);
}

bool insn__decode(const struct symbol *part, const uint8_t *bytes, GArray *insns)
{
	static const uint8_t unused[4];
	cs_insn *raw = open_capstone() ? cs_malloc(capstone) : NULL;
	uint64_t address = part->address;
	size_t left = part->size;
	bool traceable = false;
	struct insn insn;

	if (!raw)
		return false;
	/* From memory, the last function of a module runs on into zeros. */
	while ((left < sizeof(unused) || memcmp(bytes, unused, sizeof(unused))) &&
	       cs_disasm_iter(capstone, &bytes, &left, &address, raw)) {
		translate(part, raw, &insn);
		if (is_tracer_hook(part, &insn)) {
			insn.operation = OP_NOP;
			insn.target = 0;
			traceable = true;
		}
		find_writes(raw, &insn);
		g_array_append_val(insns, insn);
	}
	cs_free(raw, 1);
	return traceable;
}
