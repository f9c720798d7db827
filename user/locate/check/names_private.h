/* What the naming of values and the naming of memory share. */
#pragma once

#include "locate/check/names.h"

/* A variable of the source holds @value, points to @base + @offset, or lies there. */
struct binding {
	const char *name;
	struct type type;
	struct expr *value, *base;
	int64_t offset;
	bool in_memory;
};

struct names {
	const struct path *path;
	struct scope *scope; /* or NULL */
	GArray *bindings;
	GStringChunk *strings;
	GHashTable *prototypes; /* by symbol */
	struct names *caller;
	size_t call;
	unsigned depth;
};

const char *names__format(struct names *names, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The load that @expr is shifted, swapped and masked from, or NULL. *@mask becomes that of the
 * load. */
struct expr *expr__bits_of_load(struct expr *expr, uint64_t *mask);

struct name name__current(void);

/* Unknown for NULL, and for a function that may not take its arguments as it declares them. */
struct type names__prototype(struct names *names, const struct symbol *function);

/* Names @count bits that start @first bits past @address; with a @count of 0, what starts there. */
bool names__of_memory(struct names *names, struct expr *address, unsigned first, unsigned count,
		      struct name *name);
