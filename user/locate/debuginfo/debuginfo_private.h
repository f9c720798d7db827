/* What the files that read DWARF share. */
#pragma once

#include <elfutils/libdwfl.h>

#include "locate/debuginfo/debuginfo.h"
#include "locate/debuginfo/scope.h"

#define for_each_child(parent, child) \
	for (int end = dwarf_child(parent, child); !end; end = dwarf_siblingof(child, child))

struct debuginfo {
	char *path;
	Dwfl *session;
	Dwfl_Module *module;
	struct btf *btf; /* the types converted so far */
	GHashTable *type_ids; /* by the address of their entry */
};

/* @own_file is the module's file if that is known, else NULL. The result is kept; NULL if none. */
struct debuginfo *debuginfo__find(const char *module, const char *build_id, const char *own_file,
				  const char *debug_dir);

/* Where the DWARF has the function @name. Its @size tells static ones of one name apart. */
bool debuginfo__symbol(struct debuginfo *info, const char *name, uint64_t size,
		       Dwarf_Addr *address);

/* An instruction's place in the source. */
struct position {
	Dwarf_Die unit;
	GArray *scopes; /* of Dwarf_Die: the function, then the blocks and inlined calls within */
	GArray *frames; /* of struct source_frame, innermost first */
	guint own; /* the frame that holds the check: general kernel helpers are passed over */
	Dwarf_Addr address; /* as the unit has it */
};

struct source_frame {
	const char *function;
	const char *file; /* NULL if unknown */
	int line;
	int column; /* from 1, or 0 if unknown */
	guint scope; /* its index in @scopes */
};

#define position__frame(position, i) (&g_array_index((position)->frames, struct source_frame, i))
#define position__scope(position, i) (&g_array_index((position)->scopes, Dwarf_Die, i))

bool position__find(struct position *position, struct debuginfo *info, Dwarf_Addr address);
void position__clear(struct position *position);

/* The string of an attribute, looked for in an inlined entry's original too, or NULL. */
const char *die__text(Dwarf_Die *die, unsigned attribute);

/* The type of the variable @die, or the prototype of the function @die. */
struct type debuginfo__type_of(struct debuginfo *info, Dwarf_Die *die);

/*
 * Sets @source, of struct source_line, to the lines around the position's own frame, if they are at
 * hand. They may show that the frame's line is off by one, and then it is corrected.
 */
void position__quote(struct position *position, const struct debuginfo *info, const char *debug_dir,
		     GArray *source);
