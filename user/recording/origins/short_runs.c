/* Keeps a digest of the command in the cache, and never its words. */
#include "recording/origins/short_runs.h"

#include <glib.h>

#include "locate/origin/origin_cache.h"
#include "util/clock.h"
#include "util/json.h"

#define CACHE_FILE "short-run.json"
#define FEW_CALLS 1000

static char *key_of(char *const *argv)
{
	g_autofree char *command = g_strjoinv("\n", (char **)argv);

	return g_compute_checksum_for_string(G_CHECKSUM_SHA256, command, -1);
}

bool short_runs__has(char *const *argv)
{
	g_autofree char *key = key_of(argv);
	json_auto_t *was_short = origin_cache__load(CACHE_FILE, key);

	return json_is_true(was_short);
}

void short_runs__note(char *const *argv, uint64_t calls, uint64_t duration_ns)
{
	g_autofree char *key = key_of(argv);
	bool was_short = calls < FEW_CALLS && duration_ns < NS_PER_S;

	if (short_runs__has(argv) != was_short)
		origin_cache__save(CACHE_FILE, key, json_boolean(was_short));
}
