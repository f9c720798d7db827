/* Reads and writes the files of the cache. */
#include "locate/origin/origin_cache.h"

#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/json.h"

#define DIRECTORY "/var/cache/verbtrace"

/* The cache chooses where root puts probes, so it counts only if nobody else can write to it. */
static bool is_safe(void)
{
	struct stat status;

	return !lstat(DIRECTORY, &status) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

json_t *origin_cache__load(const char *file, const char *key)
{
	g_autofree char *path = g_build_filename(DIRECTORY, file, NULL), *text = NULL;
	json_auto_t *whole = NULL;

	if (is_safe() && g_file_get_contents(path, &text, NULL, NULL))
		whole = json_loads(text, 0, NULL);
	return json_incref(json_object_get(whole, key));
}

void origin_cache__save(const char *file, const char *key, const json_t *value)
{
	json_auto_t *whole = json_pack("{sO}", key, value);
	g_autofree char *path = g_build_filename(DIRECTORY, file, NULL);
	g_autofree char *text = json_dumps(whole, JSON_COMPACT);

	mkdir(DIRECTORY, 0755);
	if (text && is_safe())
		g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600,
					 NULL);
}
