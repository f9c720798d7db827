/* A diff in the making, and the parts that add to it. */
#pragma once

#include "diagnosis/diff/diff.h"
#include "diagnosis/diff/diff_profile.h"

struct diff {
	struct profile runs[SIDES];
	GHashTable *random; /* the set of fields whose values the program draws at random */
	GPtrArray *differences;
};

/* Whether a difference in @field means anything. */
static inline bool diff__is_steady(const struct diff *diff, const struct field *field)
{
	return field__is_repeatable(field) && !g_hash_table_contains(diff->random, field);
}

/* Appends a difference that is not decisive, and returns it. Takes @good and @bad. */
struct difference *diff__add(GPtrArray *differences, enum topic topic, const char *name,
			     json_t *good, json_t *bad);

/* Adds the failures that the runs do not share, in order. They must be the first differences. */
int diff__add_outcomes(struct diff *diff);

/* Compares the limits of the two processes and devices, and the two hosts, at each run's place. */
void diff__add_context(GPtrArray *differences, const struct profile runs[SIDES]);
