/* The instructions that the search for a check wants watched, and what watching them yields. */
#pragma once

#include "locate/code/code.h"

struct probe {
	const struct code *code;
	const struct insn *insn;
	const struct insn *reads; /* the instruction whose memory operand it reads, or NULL */
	bool armed;
};

/* One pass over a probe, before its instruction ran. */
struct hit {
	const struct probe *probe;
	uint64_t address; /* of the instruction, in the running kernel */
	uint64_t registers[REGISTER_COUNT];
	uint64_t flags;
	/* The aligned words that hold the memory operand, which starts at @window_offset. */
	uint8_t window[16];
	uint8_t window_size;
	uint8_t window_offset;
};

/* The @size bytes that start @before bytes ahead of the memory operand, if they were read. */
bool hit__memory(const struct hit *hit, unsigned before, unsigned size, uint64_t *value);

/* The value of a register or an immediate, or the address of an operand in memory. */
uint64_t hit__operand(const struct hit *hit, const struct insn_operand *operand);

/* Whether the condition of its instruction, which must have one, held. */
bool hit__holds(const struct hit *hit);

/* The operand in memory that @insn reads, or NULL. */
const struct insn_operand *insn__memory_source(const struct insn *insn);

/* Whether the program cannot go on from @insn: a BUG(), or a call that never returns. */
bool code__is_dead_end(const struct code *code, const struct insn *insn);

/* The first instruction after the tracing hook, where the arguments are still as they came. */
const struct insn *code__entry(const struct code *code);

struct plan;

/* A plan never holds more than @limit probes. */
struct plan *plan__new(size_t limit);
void plan__free(struct plan *plan);

/* Gives the code of @function, which the plan owns. Fails with a message. */
int plan__decode(struct plan *plan, const struct symbol *function, const struct code **code);

/* Also asks for the probes that show the path through it, or fails if they would exceed the limit.
 */
int plan__watch(struct plan *plan, const struct symbol *function, const struct code **result);

/* Asks for a probe at @insn, with its memory operand if @read. False if it has been tried. */
bool plan__add(struct plan *plan, const struct code *code, const struct insn *insn, bool read);

/* Grows whenever a probe is asked for that is not armed yet. */
unsigned plan__requests(const struct plan *plan);

/* The probe at @insn, or NULL. */
const struct probe *plan__probe(const struct plan *plan, const struct insn *insn);

/* The probes that are new or changed. Whoever arms them sets their @armed and empties the array. */
GPtrArray *plan__pending(struct plan *plan);
