/* A counted array of evidence, how one is read from a JSON array, and loops over arrays. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define LIST_OF(type)         \
	struct {              \
		type *items;  \
		size_t count; \
	}

#define for_each_item(it, list)                              \
	for (const typeof(*(list).items) *it = (list).items; \
	     it && it < (list).items + (list).count; it++)

/* Declares @it as a @type *, and points it at each item of a GArray that does not grow meanwhile.
 */
#define for_each_element(type, it, array)                                                       \
	for (type *it = (type *)(array)->data; it && it < (type *)(array)->data + (array)->len; \
	     it++)

/* The same for the pointers in a GPtrArray, which may be NULL. */
#define for_each_pointer(type, it, array)                                                      \
	for (type * it, **it##_at = pointers__start(array), **it##_end = pointers__end(array); \
	     it##_at != it##_end && (it = *it##_at, true); it##_at++)

static inline void *pointers__start(const GPtrArray *array)
{
	return array && array->len ? array->pdata : NULL;
}

static inline void *pointers__end(const GPtrArray *array)
{
	return array && array->len ? array->pdata + array->len : NULL;
}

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
