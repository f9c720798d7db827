/*
 * A64 instructions in neutral terms, by the encoding tables of the Arm Architecture Reference
 * Manual. Capstone 4 lacks the atomic instructions that every kernel holds, and its versions differ
 * in which alias they give, so the fields are read here.
 */
#include <string.h>

#include "locate/arch/arm64.h"

#define ZERO 31 /* the same number as SP: which one is meant depends on the instruction */

#define FIELD(first, count) (word >> (first) & ((1U << (count)) - 1))
#define SIGNED(first, count) \
	((int64_t)((uint64_t)word << (64 - (first) - (count))) >> (64 - (count)))
#define FLAG(number) FIELD(number, 1)
#define RD FIELD(0, 5)
#define RN FIELD(5, 5)
#define RA FIELD(10, 5)
#define RM FIELD(16, 5)
#define SIZE (FLAG(31) ? 8 : 4)

#define EFFECT(operation, size, flags, ...) \
	insn__add(insn, (struct effect){ operation, size, flags, __VA_ARGS__ })
#define SET(operation, size, ...) EFFECT(operation, size, FLAGS_KEPT, __VA_ARGS__)
#define NUMBER(value) operand__immediate(size__signed(value, size), size)
#define SCRATCH(number) operand__register(REGISTER_SCRATCH + (number), size)

static const struct insn_operand none;

/* A subtraction sets the carry unless it borrows. The last two both mean "always". */
static const uint8_t conditions[16] = {
	COND_EQUAL,    COND_NOT_EQUAL,	  COND_ABOVE_EQUAL,   COND_BELOW,
	COND_NEGATIVE, COND_NOT_NEGATIVE, COND_OVERFLOW,      COND_NO_OVERFLOW,
	COND_ABOVE,    COND_BELOW_EQUAL,  COND_GREATER_EQUAL, COND_LESS,
	COND_GREATER,  COND_LESS_EQUAL,	  COND_OTHER,	      COND_OTHER,
};

bool arm64__holds(enum condition condition, uint64_t flags)
{
	bool negative = flags >> 31 & 1, zero = flags >> 30 & 1;
	bool carry = flags >> 29 & 1, overflow = flags >> 28 & 1;
	const bool table[] = {
		[COND_EQUAL] = zero,
		[COND_BELOW] = !carry,
		[COND_ABOVE] = carry && !zero,
		[COND_LESS] = negative != overflow,
		[COND_GREATER] = !zero && negative == overflow,
		[COND_NEGATIVE] = negative,
		[COND_OVERFLOW] = overflow,
		[COND_OTHER] = true,
	};

	return table[condition & ~1] != (condition & 1);
}

static struct insn_operand source(unsigned number, int size)
{
	return number == ZERO ? NUMBER(0) : operand__register(number, size);
}

static struct insn_operand result(unsigned number, int size)
{
	return number == ZERO ? none : operand__register(number, size);
}

/* Where an instruction may write SP, its form that sets the flags writes the zero register. */
static struct insn_operand result_or_stack(uint32_t word, bool sets_flags)
{
	return sets_flags ? result(RD, SIZE) : operand__register(RD, SIZE);
}

static uint64_t low_bits(unsigned count)
{
	return count >= 64 ? UINT64_MAX : (1ULL << count) - 1;
}

/* @b after @operation with @amount, in a scratch register if that changes it. */
static struct insn_operand shifted(struct insn *insn, struct insn_operand b,
				   enum operation operation, unsigned amount, int size)
{
	if (!amount)
		return b;
	SET(operation, size, SCRATCH(0), b, NUMBER(amount));
	return SCRATCH(0);
}

static enum operation shift_of(unsigned type)
{
	static const uint8_t shifts[] = { OP_SHIFT_LEFT, OP_SHIFT_RIGHT, OP_SHIFT_RIGHT_SIGNED,
					  OP_UNKNOWN };

	return shifts[type];
}

/* The part of Rm that the option field names, as a value of @size bytes. */
static struct insn_operand extended(struct insn *insn, uint32_t word, int size)
{
	struct insn_operand part = source(RM, MIN(1 << FIELD(13, 2), size));

	if (part.size == size)
		return part;
	SET(FLAG(15) ? OP_MOVE_SIGNED : OP_MOVE, size, SCRATCH(0), part);
	return SCRATCH(0);
}

static void add_or_subtract(struct insn *insn, uint32_t word, struct insn_operand to,
			    struct insn_operand a, struct insn_operand b)
{
	bool subtracts = FLAG(30);
	int size = SIZE;

	/* Adding n sets the flags as subtracting -n does, which is how -n is compared with. */
	if (!subtracts && FLAG(29) && b.kind == OPERAND_IMMEDIATE && b.value) {
		subtracts = true;
		b.value = -b.value;
	}
	if (subtracts)
		EFFECT(OP_SUBTRACT, size, FLAG(29) ? FLAGS_SUBTRACT : FLAGS_KEPT, to, a, b);
	else
		EFFECT(OP_ADD, size, FLAG(29) ? FLAGS_ADD_INVERTED : FLAGS_KEPT, to, a, b);
}

static void add_immediate(struct insn *insn, uint32_t word)
{
	int64_t value = FIELD(10, 12) << 12 * FLAG(22);
	int size = SIZE;
	struct insn_operand to = result_or_stack(word, FLAG(29)), a = operand__register(RN, size);

	if (size == 8 && !FLAG(29))
		SET(OP_ADDRESS, size, to, operand__memory(RN, FLAG(30) ? -value : value, size));
	else
		add_or_subtract(insn, word, to, a, NUMBER(value));
}

static void add_shifted(struct insn *insn, uint32_t word)
{
	int size = SIZE;

	add_or_subtract(
		insn, word, result(RD, size), source(RN, size),
		shifted(insn, source(RM, size), shift_of(FIELD(22, 2)), FIELD(10, 6), size));
}

static void add_extended(struct insn *insn, uint32_t word)
{
	int size = SIZE;

	add_or_subtract(
		insn, word, result_or_stack(word, FLAG(29)), operand__register(RN, size),
		shifted(insn, extended(insn, word, size), OP_SHIFT_LEFT, FIELD(10, 3), size));
}

/* The carry counts 1 for an addition, and its absence -1 for a subtraction. */
static void add_with_carry(struct insn *insn, uint32_t word)
{
	enum operation operation = FLAG(30) ? OP_SUBTRACT : OP_ADD;
	int size = SIZE;

	insn->condition = FLAG(30) ? COND_BELOW : COND_ABOVE_EQUAL;
	SET(OP_SELECT, size, SCRATCH(0), NUMBER(1), NUMBER(0));
	SET(operation, size, SCRATCH(1), source(RN, size), source(RM, size));
	EFFECT(operation, size, FLAG(29) ? FLAGS_RESULT : FLAGS_KEPT, result(RD, size), SCRATCH(1),
	       SCRATCH(0));
}

static void logic(struct insn *insn, uint32_t word, struct insn_operand to, struct insn_operand b)
{
	static const uint8_t operations[] = { OP_AND, OP_OR, OP_XOR, OP_AND };
	enum operation operation = operations[FIELD(29, 2)];
	bool tests = FIELD(29, 2) == 3;
	int size = SIZE;

	if (operation == OP_OR && RN == ZERO)
		SET(OP_MOVE, size, to, b);
	else
		EFFECT(operation, size, tests ? FLAGS_LOGIC : FLAGS_KEPT, to, source(RN, size), b);
}

/* The constant is a run of ones, rotated within an element that is repeated. */
static void logic_immediate(struct insn *insn, uint32_t word)
{
	unsigned element = 1U << g_bit_nth_msf(FLAG(22) << 6 | (~FIELD(10, 6) & 63) | 1, -1);
	unsigned rotation = FIELD(16, 6) % element;
	uint64_t value = low_bits(FIELD(10, 6) % element + 1);
	int size = SIZE;

	value = (value >> rotation | value << (element - rotation) % 64) & low_bits(element);
	for (; element < 64; element *= 2)
		value |= value << element;
	value &= size__mask(size);
	/* These are how a bool, a u8 and a u16 are converted and tested. */
	if ((value == UINT8_MAX || value == UINT16_MAX) && FIELD(29, 2) == 0)
		SET(OP_MOVE, size, result_or_stack(word, false),
		    source(RN, 1 + (value > UINT8_MAX)));
	else if ((value == UINT8_MAX || value == UINT16_MAX) && FIELD(29, 2) == 3)
		EFFECT(OP_AND, size, FLAGS_LOGIC, result(RD, size),
		       source(RN, 1 + (value > UINT8_MAX)), source(RN, 1 + (value > UINT8_MAX)));
	else
		logic(insn, word, result_or_stack(word, FIELD(29, 2) == 3), NUMBER(value));
}

static void logic_shifted(struct insn *insn, uint32_t word)
{
	int size = SIZE;
	struct insn_operand b =
		shifted(insn, source(RM, size), shift_of(FIELD(22, 2)), FIELD(10, 6), size);

	if (FLAG(21) && FIELD(29, 2) == 1 && RN == ZERO) {
		SET(OP_NOT, size, result(RD, size), b);
		return;
	}
	if (FLAG(21)) {
		SET(OP_NOT, size, SCRATCH(0), b);
		b = SCRATCH(0);
	}
	logic(insn, word, result(RD, size), b);
}

static void move_wide(struct insn *insn, uint32_t word)
{
	unsigned shift = 16 * FIELD(21, 2);
	uint64_t value = (uint64_t)FIELD(5, 16) << shift;
	int size = SIZE;

	if (FIELD(29, 2) != 3) {
		SET(OP_MOVE, size, result(RD, size), NUMBER(FLAG(30) ? value : ~value));
		return;
	}
	SET(OP_AND, size, SCRATCH(0), source(RD, size), NUMBER(~(0xffffULL << shift)));
	SET(OP_OR, size, result(RD, size), SCRATCH(0), NUMBER(value));
}

/* @width bits of Rn, from the bit @from, go to the bit @to of Rd. Shifts and extensions are these.
 */
static void move_bits(struct insn *insn, uint32_t word)
{
	int size = SIZE;
	unsigned bits = 8 * size, rotation = FIELD(16, 6) % bits, last = FIELD(10, 6) % bits;
	unsigned from = last >= rotation ? rotation : 0,
		 to = last >= rotation ? 0 : bits - rotation;
	unsigned width = last + 1 - from;
	bool is_signed = FIELD(29, 2) == 0, inserts = FIELD(29, 2) == 1;
	struct insn_operand value = source(RN, size), target = result(RD, size);

	if (inserts) {
		SET(to ? OP_SHIFT_LEFT : OP_SHIFT_RIGHT, size, SCRATCH(0), value,
		    NUMBER(to ?: from));
		SET(OP_AND, size, SCRATCH(0), SCRATCH(0), NUMBER(low_bits(width) << to));
		SET(OP_AND, size, SCRATCH(1), source(RD, size), NUMBER(~(low_bits(width) << to)));
		SET(OP_OR, size, target, SCRATCH(1), SCRATCH(0));
	} else if (to + width == bits) {
		SET(OP_SHIFT_LEFT, size, target, value, NUMBER(to));
	} else if (from + width == bits) {
		SET(is_signed ? OP_SHIFT_RIGHT_SIGNED : OP_SHIFT_RIGHT, size, target, value,
		    NUMBER(from));
	} else if (!from && (width == 8 || width == 16 || width == 32)) {
		SET(is_signed ? OP_MOVE_SIGNED : OP_MOVE, size, to ? SCRATCH(0) : target,
		    source(RN, width / 8));
		if (to)
			SET(OP_SHIFT_LEFT, size, target, SCRATCH(0), NUMBER(to));
	} else if (is_signed) {
		SET(OP_SHIFT_LEFT, size, SCRATCH(0), value, NUMBER(bits - from - width));
		SET(OP_SHIFT_RIGHT_SIGNED, size, target, SCRATCH(0), NUMBER(bits - to - width));
	} else {
		SET(OP_AND, size, to ? SCRATCH(0) : target,
		    shifted(insn, value, OP_SHIFT_RIGHT, from, size), NUMBER(low_bits(width)));
		if (to)
			SET(OP_SHIFT_LEFT, size, target, SCRATCH(0), NUMBER(to));
	}
}

static void address(struct insn *insn, uint32_t word)
{
	uint64_t distance = SIGNED(5, 19) * 4 + FIELD(29, 2);
	uint64_t value = FLAG(31) ? (insn->address & ~0xfffULL) + (distance << 12) :
				    insn->address + distance;

	SET(FLAG(31) ? OP_PAGE : OP_ADDRESS, 8, result(RD, 8),
	    operand__memory(REGISTER_NONE, value, 8));
}

/* csel, and its forms that add 1 to the second source, invert it or negate it. */
static void choose(struct insn *insn, uint32_t word)
{
	int size = SIZE;
	struct insn_operand b = source(RM, size);
	bool inverts = FLAG(30), adds = FLAG(10);

	if (RM == ZERO)
		b = NUMBER(adds - inverts);
	else if (inverts && adds)
		SET(OP_SUBTRACT, size, SCRATCH(0), NUMBER(0), b);
	else if (inverts)
		SET(OP_NOT, size, SCRATCH(0), b);
	else if (adds)
		SET(OP_ADD, size, SCRATCH(0), b, NUMBER(1));
	if (insn->effect_count)
		b = SCRATCH(0);
	insn->condition = conditions[FIELD(12, 4)];
	SET(OP_SELECT, size, result(RD, size), source(RN, size), b);
}

static void compare_if(struct insn *insn, uint32_t word)
{
	int size = SIZE;

	insn->condition = conditions[FIELD(12, 4)];
	for (enum condition condition = 0; condition <= COND_NOT_OTHER; condition++)
		insn->otherwise |= arm64__holds(condition, FIELD(0, 4) << 28) << condition;
	add_or_subtract(insn, word, none, source(RN, size),
			FLAG(11) ? NUMBER(RM) : source(RM, size));
}

static void other_arithmetic(struct insn *insn, uint32_t word)
{
	SET(OP_UNKNOWN, SIZE, result(RD, SIZE), source(RN, SIZE));
}

static void shift_by_register(struct insn *insn, uint32_t word)
{
	int size = SIZE;

	SET(shift_of(FIELD(10, 2)), size, result(RD, size), source(RN, size), source(RM, size));
}

/* rev16 swaps every pair of bytes, and compilers go on to use only the lowest. */
static void swap_bytes(struct insn *insn, uint32_t word)
{
	int size = FLAG(11) ? SIZE : 2;

	SET(OP_SWAP_BYTES, size, result(RD, SIZE), source(RN, size));
}

/* Rd = Ra + Rn * Rm, or minus. The long forms multiply words. */
static void multiply(struct insn *insn, uint32_t word)
{
	int size = SIZE;
	struct insn_operand a = source(RN, FLAG(21) ? 4 : size), b = source(RM, a.size);
	bool plain = RA == ZERO && !FLAG(15);

	if (FLAG(21) && !FLAG(23)) {
		SET(OP_MOVE_SIGNED, size, SCRATCH(0), a);
		SET(OP_MOVE_SIGNED, size, SCRATCH(1), b);
		a = SCRATCH(0);
		b = SCRATCH(1);
	}
	SET(OP_MULTIPLY, size, plain ? result(RD, size) : SCRATCH(0), a, b);
	if (!plain)
		SET(FLAG(15) ? OP_SUBTRACT : OP_ADD, size, result(RD, size), source(RA, size),
		    SCRATCH(0));
}

static void jump(struct insn *insn, uint32_t word)
{
	insn->kind = FLAG(31) ? INSN_CALL : INSN_JUMP;
	insn->target = insn->address + SIGNED(0, 26) * INSN_BYTES;
}

static void branch(struct insn *insn, uint32_t word)
{
	insn->condition = conditions[FIELD(0, 4)];
	insn->kind = insn->condition == COND_OTHER ? INSN_JUMP : INSN_BRANCH;
	insn->target = insn->address + SIGNED(5, 19) * INSN_BYTES;
}

/* cbz and cbnz, or with bit 25 tbz and tbnz. A test of the top bit is one of the sign. */
static void test_and_branch(struct insn *insn, uint32_t word)
{
	int size = SIZE, bit = FLAG(31) << 5 | FIELD(19, 5);
	bool of_bit = FLAG(25), of_sign = of_bit && bit == 8 * size - 1;

	insn->kind = INSN_BRANCH;
	insn->target = insn->address + (of_bit ? SIGNED(5, 14) : SIGNED(5, 19)) * INSN_BYTES;
	insn->condition = (of_sign ? COND_GREATER_EQUAL : COND_EQUAL) ^ FLAG(24);
	if (of_bit && !of_sign)
		EFFECT(OP_AND, size, FLAGS_LOGIC, none, source(RD, size), NUMBER(1ULL << bit));
	else
		EFFECT(OP_SUBTRACT, size, FLAGS_SUBTRACT, none, source(RD, size), NUMBER(0));
}

/* br, blr and ret, and their forms that authenticate the pointer first. */
static void jump_to_register(struct insn *insn, uint32_t word)
{
	static const uint8_t kinds[] = { INSN_JUMP, INSN_CALL, INSN_RETURN, INSN_TRAP };

	insn->kind = FLAG(23) ? INSN_TRAP : kinds[FIELD(21, 2)];
	if (insn->kind == INSN_JUMP || insn->kind == INSN_CALL)
		SET(OP_MOVE, 8, none, source(RN, 8));
}

static void sign_link(struct insn *insn, uint32_t word G_GNUC_UNUSED)
{
	insn->clobbers = 1U << LINK;
}

/* The kernel keeps `current` in the register that is the stack pointer of user space. */
static void read_current(struct insn *insn, uint32_t word)
{
	SET(OP_CURRENT, 8, result(RD, 8));
}

static void overwrite_result(struct insn *insn, uint32_t word)
{
	SET(OP_UNKNOWN, 8, result(RD, 8));
}

static void unknown(struct insn *insn, uint32_t word)
{
	EFFECT(OP_UNKNOWN, 8, FLAGS_UNKNOWN, result(RD, 8));
}

/* The manual's field opc: 0 stores, 1 loads, and 2 and 3 load with the sign into 8 and 4 bytes. */
static void transfer(struct insn *insn, unsigned opc, unsigned number, struct insn_operand memory)
{
	int size = opc == 2 ? 8 : MAX(memory.size, 4);

	if (!opc)
		SET(OP_MOVE, memory.size, memory, source(number, memory.size));
	else if (opc == 1 || memory.size < size)
		SET(opc == 1 ? OP_MOVE : OP_MOVE_SIGNED, size, result(number, size), memory);
}

/* The vector registers are not followed. What is left of opc 2 for 8 bytes is a prefetch. */
static void transfer_one(struct insn *insn, uint32_t word, struct insn_operand memory)
{
	if (!FLAG(26))
		transfer(insn, FIELD(22, 2), RD, memory);
	else if (!FLAG(22))
		SET(OP_UNKNOWN, memory.size, memory);
}

static int access_size(uint32_t word)
{
	return FLAG(26) && FLAG(23) ? 16 : 1 << FIELD(30, 2);
}

static void advance(struct insn *insn, unsigned base, int64_t offset)
{
	SET(OP_ADDRESS, 8, operand__register(base, 8), operand__memory(base, offset, 8));
}

static void access_scaled(struct insn *insn, uint32_t word)
{
	int size = access_size(word);

	transfer_one(insn, word, operand__memory(RN, (int64_t)FIELD(10, 12) * size, size));
}

/* With bit 10 the base moves too: before the access if bit 11 is set, else after it. */
static void access_unscaled(struct insn *insn, uint32_t word)
{
	int64_t offset = SIGNED(12, 9);

	transfer_one(insn, word,
		     operand__memory(RN, FIELD(10, 2) == 1 ? 0 : offset, access_size(word)));
	if (FLAG(10))
		advance(insn, RN, offset);
}

static void access_indexed(struct insn *insn, uint32_t word)
{
	struct insn_operand memory = operand__memory(RN, 0, access_size(word));

	memory.index = extended(insn, word, 8).base;
	memory.scale = FLAG(12) ? memory.size : 1;
	memory.unreadable = memory.index == REGISTER_SCRATCH;
	transfer_one(insn, word, memory);
}

static void load_literal(struct insn *insn, uint32_t word)
{
	uint64_t place = insn->address + SIGNED(5, 19) * INSN_BYTES;

	if (!FLAG(26))
		transfer(insn, 1 + FLAG(31), RD,
			 operand__memory(REGISTER_NONE, place, 4 << FLAG(30)));
}

/* A load that overwrites the base goes last. */
static void access_pair(struct insn *insn, uint32_t word)
{
	int size = FLAG(26) ? 4 << FIELD(30, 2) : SIZE;
	int64_t offset = SIGNED(15, 7) * size, first = FIELD(23, 2) == 1 ? 0 : offset;
	bool loads = FLAG(22), backwards = loads && RD == RN;

	for (int i = 0; i < 2 && !FLAG(26); i++)
		transfer(insn, loads ? 1 + FLAG(30) : 0, i != backwards ? RA : RD,
			 operand__memory(RN, first + (i != backwards ? size : 0), size));
	if (FLAG(26) && !loads)
		SET(OP_UNKNOWN, size, operand__memory(RN, first, size));
	if (FLAG(23))
		advance(insn, RN, offset);
}

/* An exclusive store is taken to succeed, since one that fails is only tried again. */
static void access_ordered(struct insn *insn, uint32_t word)
{
	transfer(insn, FLAG(22), RD, operand__memory(RN, 0, access_size(word)));
	if (FIELD(22, 2) == 0)
		SET(OP_MOVE, 4, result(RM, 4), operand__immediate(0, 4));
}

static void load_acquire(struct insn *insn, uint32_t word)
{
	transfer(insn, 1, RD, operand__memory(RN, 0, access_size(word)));
}

/* Gives the old value to Rt, or for cas to Rs. Of the new values, only that of ldadd is told. */
static void atomic(struct insn *insn, uint32_t word)
{
	int size = 1 << FIELD(30, 2);
	struct insn_operand memory = operand__memory(RN, 0, size);
	struct insn_operand old = operand__register(REGISTER_SCRATCH, 8);
	bool compares = !FLAG(29);

	SET(OP_MOVE, 8, old, memory);
	SET(!compares && !FIELD(12, 4) ? OP_ADD : OP_UNKNOWN, size, memory, old, source(RM, size));
	SET(OP_MOVE, 8, result(compares ? RM : RD, 8), old);
}

/* Such as those on pairs and vectors: any register that it names may change. */
static void other_access(struct insn *insn, uint32_t word)
{
	uint32_t named = 1U << RD | 1U << RA | 3U << RM;

	SET(OP_UNKNOWN, 8, operand__memory(RN, 0, 8));
	insn->clobbers = (FLAG(26) ? 1U << RN : named) & ~(1U << SP);
}

/* The first whose fixed bits match is the one. */
static const struct encoding {
	uint32_t mask, bits;
	void (*translate)(struct insn *insn, uint32_t word); /* NULL if it has no effects */
	enum insn_kind kind;
} encodings[] = {
	{ 0x1f000000, 0x0a000000, logic_shifted },
	{ 0x3b000000, 0x39000000, access_scaled },
	{ 0x1f800000, 0x11000000, add_immediate },
	{ 0x7c000000, 0x14000000, jump },
	{ 0x3a000000, 0x28000000, access_pair },
	{ 0x1f800000, 0x12800000, move_wide },
	{ 0x7c000000, 0x34000000, test_and_branch },
	{ 0xff000000, 0x54000000, branch },
	{ 0x1f000000, 0x10000000, address },
	{ 0x1f800000, 0x12000000, logic_immediate },
	{ 0x1f800000, 0x13000000, move_bits },
	{ 0x1f200000, 0x0b000000, add_shifted },
	{ 0x1fe00000, 0x0b200000, add_extended },
	{ 0x1fe0fc00, 0x1a000000, add_with_carry },
	{ 0x3fe00410, 0x3a400000, compare_if },
	{ 0x3fe00800, 0x1a800000, choose },
	{ 0x7fe0f000, 0x1ac02000, shift_by_register },
	{ 0x7ffffc00, 0x5ac00400, swap_bytes }, /* rev16 */
	{ 0xfffffc00, 0x5ac00800, swap_bytes },
	{ 0xfffffc00, 0xdac00c00, swap_bytes },
	{ 0x7f400000, 0x1b000000, multiply },
	{ 0x3fe00000, 0x1ac00000, other_arithmetic }, /* such as udiv and clz */
	{ 0x7f000000, 0x1b000000, other_arithmetic }, /* umulh and smulh */
	{ 0x1f800000, 0x13800000, other_arithmetic }, /* extr and ror */
	{ 0xfe000000, 0xd6000000, jump_to_register },
	{ 0xffffffff, 0xd503201f, .kind = INSN_NOP },
	{ 0xffffff3f, 0xd503241f, .kind = INSN_NOP }, /* bti */
	{ 0xffffff1f, 0xd503231f, sign_link }, /* paciasp, autiasp and their kin */
	{ 0xffffffff, 0xd50320ff, sign_link }, /* xpaclri */
	{ 0xffffffe0, 0xd5384100, read_current },
	{ 0xffe00000, 0xd5200000, overwrite_result }, /* mrs */
	{ 0xffe00000, 0xd5000000 }, /* msr, barriers and the other hints */
	{ 0xffe0001f, 0xd4200000, .kind = INSN_TRAP }, /* brk */
	{ 0xffff0000, 0x00000000, .kind = INSN_TRAP }, /* udf */
	{ 0x3b200000, 0x38000000, access_unscaled },
	{ 0x3b200c00, 0x38200800, access_indexed },
	{ 0x3b000000, 0x18000000, load_literal },
	{ 0x3f200000, 0x08000000, access_ordered },
	{ 0x3ffffc00, 0x38bfc000, load_acquire }, /* ldapr */
	{ 0x3f200c00, 0x38200000, atomic },
	{ 0x3fa07c00, 0x08a07c00, atomic }, /* cas */
	{ 0x0a000000, 0x08000000, other_access },
	{ 0, 0, unknown },
};

void arm64__decode(const uint8_t *bytes, size_t size, uint64_t start, GArray *insns)
{
	for (size_t at = 0; at + INSN_BYTES <= size; at += INSN_BYTES) {
		const struct encoding *encoding = encodings;
		struct insn insn = { start + at, .size = INSN_BYTES };
		uint32_t word;

		memcpy(&word, bytes + at, sizeof(word));
		word = GUINT32_FROM_LE(word);
		/* From memory, the last function of a module runs on into zeros. */
		if (!word)
			return;
		while ((word & encoding->mask) != encoding->bits)
			encoding++;
		insn.kind = encoding->kind;
		if (encoding->translate)
			encoding->translate(&insn, word);
		g_array_append_val(insns, insn);
	}
}
