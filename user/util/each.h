/* Loops over a JSON array and a GHashTable. Each declares @it, and may be left with break. */
#pragma once

#include <glib.h>

/* Declares one variable for the statement that follows. */
#define for_each_with(type, name, value) \
	for (type name = (value), *name##_once = &name; name##_once; name##_once = NULL)

/* The elements of a JSON array, which @it##_index counts. Any other value has none. */
#define for_each_json(it, array)                                   \
	for_each_with(size_t, it##_index, 0)                       \
		for (json_t * it, *it##_array = (json_t *)(array); \
		     (it = json_array_get(it##_array, it##_index)); it##_index++)

static inline GHashTableIter table__start(GHashTable *table)
{
	GHashTableIter iter;

	g_hash_table_iter_init(&iter, table);
	return iter;
}

/* The values in a GHashTable, or the members of one that is a set. */
#define for_each_value(type, it, table)                               \
	for_each_with(GHashTableIter, it##_iter, table__start(table)) \
		for (type * it; g_hash_table_iter_next(&it##_iter, NULL, (void **)&it);)
