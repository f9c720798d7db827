/*
 * Machine instructions in neutral terms. An instruction is a few three-address effects, which run
 * in order, and then says where to go next.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* General registers have the numbers that DWARF gives them. */
#define REGISTER_COUNT 32
#define REGISTER_NONE (-1)

/* Two more carry values between the effects of one instruction. */
#define REGISTER_SCRATCH REGISTER_COUNT
#define SCRATCH_COUNT 2

#define MAX_EFFECTS 4

enum operand_kind {
	OPERAND_NONE, /* absent, or a register that is not a general one */
	OPERAND_REGISTER, /* @size bytes of it, from bit @shift up */
	OPERAND_IMMEDIATE,
	OPERAND_MEMORY, /* at base + index * scale + value */
};

/* Writing the low 4 bytes of a register clears the rest; writing any other part keeps it. */
struct insn_operand {
	uint8_t kind;
	uint8_t size; /* in bytes */
	int8_t base; /* the register, or REGISTER_NONE */
	int8_t index;
	uint8_t scale;
	uint8_t shift;
	bool unreadable; /* a probe cannot work out its address, as of per-CPU data */
	int64_t value; /* sign-extended; an address relative to the instruction is made absolute */
};

enum operation {
	OP_UNKNOWN, /* somehow made from a; in memory, it writes any number of bytes */
	OP_MOVE, /* a, zero-extended */
	OP_MOVE_SIGNED,
	OP_ADDRESS, /* the address of a */
	OP_PAGE, /* the same, of a page that later instructions add to; code__decode() leaves none
		  */
	OP_CURRENT, /* the running task */
	OP_SELECT, /* a if the instruction's condition holds, else b */
	OP_NOT,
	OP_SWAP_BYTES,
	OP_ADD, /* a op b, from here on */
	OP_SUBTRACT,
	OP_MULTIPLY,
	OP_AND,
	OP_OR,
	OP_XOR,
	OP_SHIFT_LEFT,
	OP_SHIFT_RIGHT,
	OP_SHIFT_RIGHT_SIGNED,
};

/* What an effect leaves for later conditions to test. */
enum flags_kind {
	FLAGS_KEPT,
	FLAGS_UNKNOWN,
	FLAGS_SUBTRACT, /* how a compares with b */
	FLAGS_LOGIC, /* how the result compares with 0 */
	FLAGS_RESULT, /* only whether the result is zero or negative */
	FLAGS_ADD, /* that, and COND_BELOW if the sum wrapped */
	FLAGS_ADD_INVERTED, /* that, and COND_BELOW unless the sum wrapped */
};

/* to = a op b, in @size bytes. A comparison has no @to. */
struct effect {
	uint8_t operation;
	uint8_t size;
	uint8_t flags;
	struct insn_operand to, a, b;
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
	COND_OTHER, /* one that only the architecture can read from its flags */
	COND_NOT_OTHER,
};

enum insn_kind {
	INSN_PLAIN,
	INSN_NOP,
	INSN_CALL, /* to @target, or if that is 0 to the result of its effect */
	INSN_JUMP, /* likewise; one that leaves the function is a tail call */
	/*
	 * To @target if the condition holds. With an effect, it is a compare-and-branch: it tests
	 * an OP_SUBTRACT or OP_AND of registers and immediates, and leaves the flags as they were.
	 */
	INSN_BRANCH,
	INSN_RETURN,
	INSN_TRAP, /* BUG(), padding, or WARN(), after which the next instruction runs */
};

struct insn {
	uint64_t address; /* in its image */
	uint64_t target;
	uint8_t size;
	uint8_t kind;
	uint8_t condition;
	uint8_t effect_count;
	/*
	 * If this is not 0, the instruction sets the flags only if the condition holds. Else it has
	 * a bit for each condition that holds afterwards.
	 */
	uint16_t otherwise;
	uint32_t clobbers; /* a bit for each register that is left unknown after the effects */
	struct effect effects[MAX_EFFECTS];

	/* An architecture leaves these to code__decode(). */
	uint64_t patched_target; /* in a file, where a patch can make this NOP or JUMP go */
	uint32_t reads, writes; /* registers, other than in addresses */
	bool reads_flags, writes_flags, writes_memory;
};

#define for_each_effect(effect, insn)                       \
	for (const struct effect *effect = (insn)->effects; \
	     effect < (insn)->effects + (insn)->effect_count; effect++)

static inline struct insn_operand operand__register(int number, int size)
{
	return (struct insn_operand){ number == REGISTER_NONE ? OPERAND_NONE : OPERAND_REGISTER,
				      size, number, REGISTER_NONE };
}

static inline struct insn_operand operand__immediate(int64_t value, int size)
{
	return (struct insn_operand){ OPERAND_IMMEDIATE, size, REGISTER_NONE, REGISTER_NONE,
				      .value = value };
}

static inline struct insn_operand operand__memory(int base, int64_t offset, int size)
{
	return (struct insn_operand){ OPERAND_MEMORY, size, base, REGISTER_NONE, .value = offset };
}

static inline bool operand__is_register(const struct insn_operand *operand, int number)
{
	return operand->kind == OPERAND_REGISTER && operand->base == number;
}

/* Its bit in a set of registers, or 0. */
static inline uint32_t operand__bit(const struct insn_operand *operand)
{
	return operand->kind == OPERAND_REGISTER ? (uint32_t)(1ULL << operand->base) : 0;
}

/* As in x ^ x, whose result does not depend on x. */
static inline bool effect__has_twin_operands(const struct effect *effect)
{
	return effect->a.kind == OPERAND_REGISTER &&
	       operand__is_register(&effect->b, effect->a.base) &&
	       effect->a.shift == effect->b.shift;
}

static inline void insn__add(struct insn *insn, struct effect effect)
{
	insn->effects[insn->effect_count++] = effect;
}

static inline uint64_t size__mask(unsigned size)
{
	return size >= 8 ? UINT64_MAX : (1ULL << 8 * size) - 1;
}

static inline int64_t size__signed(uint64_t value, unsigned size)
{
	unsigned spare = size >= 8 || !size ? 0 : 64 - 8 * size;

	return (int64_t)(value << spare) >> spare;
}
