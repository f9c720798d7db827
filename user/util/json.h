/*
 * Jansson helpers. Facts and notes are JSON trees that may come from a stranger's file, so the
 * getters take a missing or mistyped member, or a NULL @root, as absent.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "util/each.h"

/* The member at a dotted @path such as "origin.function", borrowed, or NULL. */
json_t *json__at(const json_t *root, const char *path);
const char *json__text(const json_t *root, const char *path, const char *absent);
int64_t json__number(const json_t *root, const char *path, int64_t absent);
bool json__flag(const json_t *root, const char *path);
bool json__is_text(const json_t *root, const char *path, const char *text);

/* Where the text at @path is among the @count @names, some of which may be NULL. Or @absent. */
int json__index(const json_t *root, const char *path, const char *const *names, int count,
		int absent);
#define json__enum(root, path, names, absent) \
	json__index(root, path, names, G_N_ELEMENTS(names), absent)

/* The first element of @array whose @key has that value, borrowed, or NULL. */
json_t *json__find_text(const json_t *array, const char *key, const char *text);

/*
 * Sets the member at a dotted @path, making the objects on the way. Takes @value; NULL is skipped.
 */
void json__put(json_t *root, const char *path, json_t *value);

/* Adds @item, which it takes, to the array at @path. The first item makes the array. */
void json__append(json_t *root, const char *path, json_t *item);

/* New strings from any bytes: invalid UTF-8 is replaced. A NULL @text gives NULL. */
json_t *json__string(const char *text);
json_t *json__format(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* json_decref() as a GDestroyNotify. */
void json__drop(gpointer json);
