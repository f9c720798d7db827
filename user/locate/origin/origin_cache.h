/* Keeps the result of analysing modules, so that the next run need not read them. */
#pragma once

#include <jansson.h>

/* What was saved under @key as a new reference, or NULL. */
json_t *origin_cache__load(const char *key);

/* Does nothing if it cannot. */
void origin_cache__save(const char *key, const json_t *value);
