/* What the search for origins keeps in /var/cache/verbtrace. Each file holds one key's value. */
#pragma once

#include <jansson.h>

/* A new reference, or NULL. */
json_t *origin_cache__load(const char *file, const char *key);

/* Does nothing if it cannot. */
void origin_cache__save(const char *file, const char *key, const json_t *value);
