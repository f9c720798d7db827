/* Machine instructions in neutral terms. All knowledge of an instruction set lies behind this. */
#pragma once

#include "locate/binary/image.h"

/* General registers are numbered from 0, whatever part of one an operand names. */
#define REGISTER_COUNT 16
#define REGISTER_NONE (-1)

struct abi {
	int result;
	int stack;
	int frame;
	int argument_count;
	int arguments[8];
	uint32_t clobbered; /* by a call; a bit for each register */
	uint16_t saved_at[REGISTER_COUNT]; /* each one's index in struct pt_regs, taken as u64[] */
	uint16_t flags_at;
	uint16_t ip_at;
	uint8_t from_dwarf[REGISTER_COUNT]; /* by the number that DWARF gives a register */
	int call_frame_offset; /* from the stack pointer on entry to the arguments on the stack */
	uint16_t probe_skew; /* how far past a kprobe its handler sees the instruction pointer */
};

enum operation {
	OP_OTHER, /* see only what it writes */
	OP_NOP,
	OP_MOVE, /* 0 = 1, zero-extended */
	OP_MOVE_SIGNED,
	OP_ADDRESS, /* 0 = the address of 1 */
	OP_MOVE_IF, /* 0 = 1 if the condition holds */
	OP_SET_IF, /* 0 = whether the condition holds */
	OP_ADD, /* 0 = 0 op 1, from here to OP_SHIFT_RIGHT_SIGNED */
	OP_SUBTRACT,
	OP_SUBTRACT_BORROW,
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	OP_SHIFT_RIGHT_SIGNED,
	OP_MULTIPLY, /* 0 = 0 * 1, or with three operands 0 = 1 * 2 */
	OP_EXCHANGE_ADD, /* 0 += 1, and 1 = the old 0 */
	OP_NOT,
	OP_NEGATE,
	OP_SWAP_BYTES,
	OP_COMPARE, /* flags of 0 - 1 */
	OP_TEST, /* flags of 0 & 1 */
	OP_TEST_BIT, /* COND_BELOW then holds if bit 1 of 0 is set */
	OP_PUSH,
	OP_POP,
	OP_CALL, /* to @target, or if that is 0 through operand 0; thunks are seen through */
	OP_JUMP, /* likewise; one that leaves the function is a tail call */
	OP_BRANCH, /* to @target if the condition holds */
	OP_RETURN, /* a jump to the return thunk too */
	OP_TRAP, /* BUG(), padding, or WARN(), after which the next instruction runs */
};

/* In pairs: condition ^ 1 is its opposite. BELOW and ABOVE are unsigned. */
enum condition {
	COND_EQUAL,
	COND_NOT_EQUAL,
	COND_BELOW,
	COND_ABOVE_EQUAL,
	COND_ABOVE,
	COND_BELOW_EQUAL,
	COND_LESS,
	COND_GREATER_EQUAL,
	COND_GREATER,
	COND_LESS_EQUAL,
	COND_NEGATIVE,
	COND_NOT_NEGATIVE,
	COND_OVERFLOW,
	COND_NO_OVERFLOW,
	COND_PARITY,
	COND_NO_PARITY,
};

enum operand_kind {
	OPERAND_NONE, /* absent, or a register that is not a general one */
	OPERAND_REGISTER,
	OPERAND_IMMEDIATE,
	OPERAND_MEMORY, /* at base + index * scale + value */
};

struct insn_operand {
	uint8_t kind;
	uint8_t size; /* in bytes */
	int8_t base; /* the register, or REGISTER_NONE */
	int8_t index;
	uint8_t scale;
	uint8_t shift; /* 8 for a register's second byte */
	bool per_cpu; /* relative to a segment: `current`, the stack canary */
	int64_t value; /* sign-extended; an address relative to the instruction is made absolute */
};

/* Writing 4 bytes of a register clears the rest; writing fewer keeps it. */
struct insn {
	uint64_t address; /* in its image */
	uint64_t target;
	uint64_t patched_target; /* in a file, where a static key can make this NOP or JUMP go */
	uint8_t size;
	uint8_t operation;
	uint8_t condition;
	bool writes_flags;
	bool writes_memory; /* at operand 0 */
	uint32_t writes; /* a bit for each register; a call's are the ABI's clobbered ones */
	struct insn_operand operands[3]; /* the destination first */
};

/* A function's instructions and those of its .cold part, by rising address. */
struct code {
	const struct symbol *function;
	bool traceable; /* it starts with the function tracer's hook */
	size_t count;
	struct insn insns[];
};

/* NULL on an architecture whose instructions are unknown. */
const struct abi *insn__abi(void);

/* Whether @condition holds under the flags register @flags. */
bool insn__holds(enum condition condition, uint64_t flags);

/*
 * Decodes the function that @symbol is or is a part of. The caller g_free()s it.
 * Fails with -EOPNOTSUPP and a message on an architecture whose instructions are unknown.
 */
int code__decode(struct code **code, const struct symbol *symbol);

/* The instruction that starts at @address, or NULL if that is outside the function. */
const struct insn *code__at(const struct code *code, uint64_t address);

/*
 * The call that returns to @address, or NULL. That need not be its end: where a CPU needs no
 * retpolines, the kernel patches a shorter call and padding over the one in the file.
 */
const struct insn *code__call_before(const struct code *code, uint64_t address);

/* The instruction that @insn falls through to, or NULL after a part or a call of panic(). */
const struct insn *code__next(const struct code *code, const struct insn *insn);

/*
 * Where the indirect @jump can go by its jump table, as the instructions for index 0, 1, 2...
 * The array is empty if it has no table, and is then a tail call. The caller frees the array.
 */
GPtrArray *code__jump_table(const struct code *code, const struct insn *jump);

/*
 * Every instruction of the function that can run right after @insn. *@leaves tells whether it can
 * also be a tail call. The caller frees the array.
 */
GPtrArray *code__successors(const struct code *code, const struct insn *insn, bool *leaves);
