/* All that kernel analysis knows about an architecture. Each has one file, which fills this in. */
#pragma once

#include <glib.h>

#include "locate/arch/insn.h"

/* Entry n leads to @base + n's value * @scale. */
struct jump_table {
	uint64_t address;
	uint64_t length; /* in entries; UINT64_MAX if it is unknown */
	unsigned entry_size; /* in bytes */
	uint64_t base;
	unsigned scale;
	bool is_unsigned;
};

struct arch {
	const char *name; /* as uname has it */
	int elf_machine;

	/* The calling convention. */
	int register_count;
	int result, stack, frame;
	int argument_count;
	int arguments[8];
	uint32_t clobbered; /* by a call; a bit for each register */
	bool signs_returns; /* a saved return address may have a signature in its high bits */
	int call_frame_offset; /* from the stack pointer on entry to the arguments on the stack */

	/* What a kprobe sees: indexes into struct pt_regs, taken as @saved_words of u64. */
	uint8_t saved_at[REGISTER_COUNT];
	uint8_t flags_at, ip_at, saved_words;
	uint8_t probe_skew; /* how far past a kprobe its handler sees the instruction pointer */
	uint8_t jump_probe_size; /* of the jump that replaces a kprobe's trap, or 0 if none does */
	const char *result_name; /* of that register, in a kprobe event */
	bool (*holds)(enum condition condition, uint64_t flags);

	/* The address layout. */
	uint64_t kernel_start; /* the lowest address that can be the kernel's */
	uint64_t imports_start, sections_start; /* made up for a file, in reach of each other */
	const char *const
		*current_task; /* the ends of the names of the variable behind `current` */

	/* Of an entry of .altinstructions, if those can add or remove a jump; else 0. */
	unsigned alternative_size;

	/* Applies a relocation to @value at the address @place, whose @room bytes are at @bytes. */
	void (*relocate)(unsigned type, uint64_t value, uint64_t place, uint8_t *bytes,
			 size_t room);

	/* Appends a struct insn for each instruction. NULL if the architecture is not understood.
	 */
	void (*decode)(const uint8_t *bytes, size_t size, uint64_t address, GArray *insns);

	/* NULL, or makes a call or jump to @callee say what that does, if it is only a thunk. */
	void (*see_through)(struct insn *insn, const char *callee);

	/* NULL, or gives where the @insns go if they are a veneer that the module loader made. */
	uint64_t (*veneer_target)(const struct insn *insns, size_t count);

	/*
	 * Whether @insn, @offset bytes into a function, is the function tracer's hook. @callee is
	 * the function that it calls, or NULL if there is none by name.
	 */
	bool (*is_tracer_hook)(const struct insn *insn, uint64_t offset, const char *callee,
			       bool in_memory);

	/* The table of the indirect @jump, which is among the instructions from @first to @end. */
	bool (*find_table)(const struct insn *first, const struct insn *end,
			   const struct insn *jump, struct jump_table *table);
};

extern const struct arch arch_x86_64, arch_arm64;

/* These never give NULL: for any other architecture, only the address layout is set. */
const struct arch *arch__of_elf(int machine);
const struct arch *arch__of_host(void);
