/*
 * Jansson helpers. Facts and notes are JSON trees that may come from a stranger's file, so the
 * getters take a missing or mistyped member, or a NULL @root, as absent.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* The member at a dotted @path such as "origin.function", borrowed, or NULL. */
json_t *json__at(const json_t *root, const char *path);
const char *json__text(const json_t *root, const char *path, const char *absent);
int64_t json__number(const json_t *root, const char *path, int64_t absent);
bool json__flag(const json_t *root, const char *path);
bool json__is_text(const json_t *root, const char *path, const char *text);

/* The first element of @array whose @key has that value, borrowed, or NULL. */
json_t *json__find_text(const json_t *array, const char *key, const char *text);
json_t *json__find_number(const json_t *array, const char *key, int64_t number);

/*
 * Sets the member at a dotted @path, making the objects on the way. Takes @value; NULL is skipped.
 */
void json__put(json_t *root, const char *path, json_t *value);

/* New strings from any bytes: invalid UTF-8 is replaced. A NULL @text gives NULL. */
json_t *json__string(const char *text);
json_t *json__format(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* json_decref() as a GDestroyNotify. */
void json__drop(gpointer json);
