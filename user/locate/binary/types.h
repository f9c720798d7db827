/* C types of kernel code. They are always BTF: DWARF is converted to it (see dwarf_types.c). */
#pragma once

#include "locate/binary/image.h"

struct btf;

/*
 * The BTF of a loaded @module or of "vmlinux", or NULL if it has none. It is read once, and lasts
 * as long as the process. For one thread.
 */
const struct btf *kernel__btf(const char *module);

/* After @module was unloaded, has kernel__btf() read it again. kernel__refresh() calls this. */
void kernel__forget_btf(const char *module);

/* With @id 0 it is unknown. Types last as long as the process. */
struct type {
	const struct btf *btf;
	uint32_t id;
};

/* The prototype of the function called @name in a loaded @module or "vmlinux", if BTF has it. */
struct type type__of_function(const char *module, const char *name);

/* Whether BTF says that a @function of a loaded @module returns void, bool or the like. */
bool type__rules_out_errno(const char *module, const char *function);

/* The only struct or enum of that name in the BTF of a loaded @module, or of "vmlinux". */
struct type type__of_struct(const char *module, const char *name);
struct type type__of_enum(const char *module, const char *name);

/* The type of a struct's own member. */
struct type type__of_member(struct type type, const char *name);

/* Of a prototype. The name may be NULL. Past the last parameter, the type is unknown. */
struct type type__result(struct type prototype);
struct type type__parameter(struct type prototype, unsigned index, const char **name);

/* What a pointer points to, else unknown. */
struct type type__target(struct type type);

/* In bytes, or 0 if unknown. */
uint64_t type__size(struct type type);

/* "struct ib_qp" for a struct or union that has a name, else NULL. Interned. */
const char *type__tag(struct type type);

bool type__is_pointer(struct type type);
bool type__is_signed(struct type type);
bool type__is_bool(struct type type);

/* The only enumerator of @type with this value, or NULL. */
const char *type__enumerator(struct type type, uint64_t value);

/*
 * Whether container_of() can lead from @inner to @outer, with the byte at @offset from @inner still
 * inside. *@start is then where @inner lies in @outer.
 */
bool type__embeds(struct type outer, struct type inner, int64_t offset, int64_t *start);

/* The only struct in the BTF of @image that so embeds @inner. */
struct type type__container(struct type inner, const struct image *image, int64_t offset,
			    int64_t *start);

/* Bits of an object. */
struct access {
	uint64_t first;
	uint64_t count; /* 0 when only its address is taken */
	uint64_t stride; /* if not 0, some multiple of this many bytes is added */
	const char *index; /* the name of that multiple */
};

struct member {
	struct type type;
	const char *name; /* its own, or NULL for the object itself */
	unsigned skipped; /* bits of it that lie before the access */
	unsigned bits; /* its width */
};

/*
 * Finds the innermost member of @type that holds all of @access, and appends ".a.b[2]" to @path.
 * False if there is none, or if a union leaves more than one.
 */
bool type__find_member(struct type type, struct access access, GString *path,
		       struct member *member);
