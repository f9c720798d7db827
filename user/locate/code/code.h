/* A function's instructions, and the ways between them. */
#pragma once

#include "locate/binary/image.h"

/* A function's instructions and those of its .cold part, by rising address. */
struct code {
	const struct symbol *function;
	const struct arch *arch;
	bool traceable; /* it starts with the function tracer's hook */
	size_t count;
	struct insn insns[];
};

/*
 * Decodes the function that @symbol is or is a part of. The caller g_free()s it.
 * Fails with -EOPNOTSUPP and a message on an architecture whose instructions are unknown.
 */
int code__decode(struct code **code, const struct symbol *symbol);

/* The function, or its .cold part, whichever holds @insn. */
const struct symbol *code__part(const struct code *code, const struct insn *insn);

/* The instruction that starts at @address, or NULL if that is outside the function. */
const struct insn *code__at(const struct code *code, uint64_t address);

/*
 * The call that returns to @address, or NULL. That need not be its end: where a CPU needs no
 * retpolines, the kernel patches a shorter call and padding over the one in the file.
 */
const struct insn *code__call_before(const struct code *code, uint64_t address);

/* The instruction that @insn falls through to, or NULL after a part or a call of panic(). */
const struct insn *code__next(const struct code *code, const struct insn *insn);

/* The symbol that @insn calls or jumps to by its address, or NULL. */
const struct symbol *code__callee(const struct code *code, const struct insn *insn);

/*
 * Where the jump or branch @insn can go within the function: its target, or those in its jump
 * table. The array is empty for a tail call. The caller frees it.
 */
GPtrArray *code__targets(const struct code *code, const struct insn *insn);

/* Where @jump goes when it takes the entry at @address from its table, or NULL. */
const struct insn *code__table_target(const struct code *code, const struct insn *jump,
				      uint64_t address);

typedef void code_step(void *context, const struct insn *insn, bool leaves, uint64_t *bits);

/*
 * Carries @words of bits from @start along every way, merging them with OR where ways join, until
 * nothing changes. @step changes @bits as @insn does; @leaves tells whether that can be a tail
 * call.
 */
void code__propagate(const struct code *code, const struct insn *start, const uint64_t *initial,
		     size_t words, code_step *step, void *context);

/* The same, and @cross changes @bits on each way from one instruction to another. */
void code__propagate_by_way(const struct code *code, const struct insn *start,
			    const uint64_t *initial, size_t words, code_step *step,
			    void (*cross)(void *context, const struct insn *from,
					  const struct insn *to, uint64_t *bits),
			    void *context);
