/* Finds the objects that a program never destroyed, and groups them by the call site that made
 * them. */
#pragma once

#include "diagnosis/summary/filter.h"

struct leak {
	struct event *finding; /* at the first creation; its notes have "call_site" */
	const char *verb;
	enum object_kind kind;
	uint64_t count;
	uint64_t still_open; /* of those, how many outlived the recording */
	uint64_t pinned_bytes;
	GPtrArray *examples; /* of struct object: the first few */
	struct event *refusal; /* the first failed attempt to destroy one, or NULL */
};

struct leaks {
	GPtrArray *list; /* of struct leak: by bytes, and then by count */
	uint64_t created; /* objects, leaked or not */
	bool has_gaps; /* calls were lost */
};

/* Reads the NULL-terminated @paths for the creations that pass @filter. @leaks is to be cleared
 * even if this fails. */
int leaks__read(struct leaks *leaks, const char *const *paths, const struct filter *filter);
void leaks__clear(struct leaks *leaks);
#define leaks_auto __attribute__((cleanup(leaks__clear))) struct leaks
