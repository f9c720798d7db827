/* A counted array of evidence, and how one is read from a JSON array. */
#pragma once

#include <glib.h>
#include <jansson.h>

#define LIST_OF(type)         \
	struct {              \
		type *items;  \
		size_t count; \
	}

#define for_each_item(it, list)                              \
	for (const typeof(*(list).items) *it = (list).items; \
	     it && it < (list).items + (list).count; it++)

/* Fills @list by calling read(item, element) for each element of @array. g_free() its items. */
#define list__read(list, array, read)                                                \
	do {                                                                         \
		const json_t *array_ = (array);                                      \
                                                                                     \
		(list).count = json_array_size(array_);                              \
		(list).items = g_new0(typeof(*(list).items), (list).count);          \
		for (size_t index_ = 0; index_ < (list).count; index_++)             \
			read(&(list).items[index_], json_array_get(array_, index_)); \
	} while (0)
