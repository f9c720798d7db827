/* The source's variables at an instruction, from DWARF. */
#pragma once

#include "locate/binary/types.h"
#include "locate/code/code.h"

struct debuginfo;

/* The DWARF for @image, or NULL. It lasts as long as the process. */
struct debuginfo *debuginfo__of_image(const struct image *image, const char *debug_dir);

struct declaration {
	const char *file; /* interned */
	int line;
};

/* Sets what the DWARF has of where @function is defined, and of its @prototype unless that is NULL.
 */
void debuginfo__find_declaration(struct debuginfo *info, const struct symbol *function,
				 struct declaration *declaration, struct type *prototype);

/* A variable of the source, and where it is at some instruction. */
struct variable {
	const char *name;
	struct type type;
	enum {
		VARIABLE_IN_REGISTER, /* its value is that of @number, plus @offset */
		VARIABLE_AT_REGISTER, /* it lies at that address */
		VARIABLE_IN_FRAME, /* it lies at @offset from the stack pointer on entry */
	} place;
	int number;
	int64_t offset;
};

/* The variables that the source could name at one instruction, innermost first. */
struct scope;

/* NULL if the DWARF does not cover @insn of @code. The scope borrows @code. */
struct scope *scope__new(struct debuginfo *info, const struct code *code, const struct insn *insn);
void scope__free(struct scope *scope);
size_t scope__count(const struct scope *scope);
struct type scope__type(struct scope *scope, size_t index);

/* Where variable @index is just before @insn, any instruction of the function, runs. */
bool scope__locate(struct scope *scope, size_t index, const struct insn *insn,
		   struct variable *variable);

/* The type of a function or of a global variable that the scope's source file declares. */
struct type scope__find_global(struct scope *scope, const char *name);
