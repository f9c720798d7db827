/* Gives the values on a path the names that the source has for them. */
#pragma once

#include <string.h>

#include "locate/debuginfo/scope.h"
#include "locate/path/path.h"

/* The strings last as long as the names that they came from. */
struct name {
	const char *text; /* if @unknown, words that say so */
	const char *field; /* if it is a member of a struct, that member's own name */
	struct type type;
	struct type target; /* what it points to */
	bool unknown;
	bool compound; /* worked out from other values */
	bool capability; /* cut out of a word that a firmware reported */
	/* For a load of part of a member: how many bits lie before it, and the member's width. */
	unsigned skipped, bits;
};

struct names;

/* The names in force at the step @index of @path, which it borrows. @info may be NULL. */
struct names *names__new(const struct path *path, size_t index, struct debuginfo *info);
void names__free(struct names *names);

/* Lets a clone's arguments go by the names that they have at the call @index of @caller. */
void names__set_caller(struct names *names, struct names *caller, size_t index);

struct name names__of(struct names *names, struct expr *expr);

/* The member that holds those of the bits @mask of @load that were tested, if there is one. */
bool names__of_bits(struct names *names, struct expr *load, uint64_t mask, struct name *name);

/* The same, if the bits @mask of @expr come from a firmware's page of capabilities. */
bool names__of_capability(struct names *names, struct expr *expr, uint64_t mask, struct name *name);

/* The type that names the bits of @name, which need not be its own. */
struct type names__type_of_bits(const struct names *names, const struct name *name);

/* Whether @name is a word of flags that say what a device or a port can do. */
bool name__holds_capabilities(const struct name *name);

/* The core's name for @bit of the word @name, such as "IBK_ON_DEMAND_PAGING"; or NULL. */
const char *name__device_flag(const struct name *name, uint64_t bit);

/* What a port is if it has one of @bits in the word @name, such as "iWARP"; or NULL. */
const char *name__port_kind(const struct name *name, uint64_t bits);

/* The prototype of the function that the step @index calls. */
struct type names__callee_prototype(struct names *names, size_t index);

/* The source's name for that function, or for the pointer that it was called through, or NULL. */
const char *names__callee(struct names *names, size_t index);

/* The name that @value has as argument @number of that call, such as "CAP_NET_RAW", or NULL. */
const char *names__argument_symbol(struct names *names, size_t index, unsigned number,
				   uint64_t value);

/* Whether the compiler may have changed the arguments of @function. */
static inline bool symbol__is_clone(const struct symbol *function)
{
	return strchr(function->name, '.');
}
