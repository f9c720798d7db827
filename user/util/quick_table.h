/*
 * A table by number or address, for look-ups that every call of a recording needs. The few keys in
 * use are answered from a cache, at a tenth of a GHashTable's cost.
 */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

#define QUICK_TABLE_BITS 5

struct quick_table {
	GHashTable *values; /* it may be walked, but changed only through the functions below */
	struct quick_entry {
		uintptr_t key;
		void *value;
	} recent[1 << QUICK_TABLE_BITS];
};

static inline struct quick_table quick_table__make(GDestroyNotify free_value)
{
	return (struct quick_table){ .values =
					     g_hash_table_new_full(NULL, NULL, NULL, free_value) };
}

static inline void quick_table__free(struct quick_table *table)
{
	g_clear_pointer(&table->values, g_hash_table_unref);
}

/* Fibonacci hashing spreads consecutive numbers and evenly spaced addresses alike. */
static inline struct quick_entry *quick_table__entry(struct quick_table *table, uintptr_t key)
{
	return &table->recent[key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - QUICK_TABLE_BITS)];
}

/* The value of @key, borrowed, or NULL. */
static inline void *quick_table__get(struct quick_table *table, uintptr_t key)
{
	struct quick_entry *entry = quick_table__entry(table, key);

	if (entry->key != key || !entry->value)
		*entry = (struct quick_entry){ key,
					       g_hash_table_lookup(table->values, (void *)key) };
	return entry->value;
}

/* Takes @value, and frees the one that @key had. */
static inline void quick_table__put(struct quick_table *table, uintptr_t key, void *value)
{
	quick_table__entry(table, key)->value = NULL;
	g_hash_table_replace(table->values, (void *)key, value);
}

static inline void quick_table__remove(struct quick_table *table, uintptr_t key)
{
	quick_table__entry(table, key)->value = NULL;
	g_hash_table_remove(table->values, (void *)key);
}

static inline void quick_table__remove_all(struct quick_table *table)
{
	memset(table->recent, 0, sizeof(table->recent));
	g_hash_table_remove_all(table->values);
}
