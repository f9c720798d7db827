/* The cache chooses where root puts probes, so it counts only if nobody else can write to it. */
#include "locate/origin/origin_cache.h"

#include <glib.h>
#include <stdbool.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY "/var/cache/verbtrace"

/* One file, whose key is inside it: a host has one set of modules at a time. */
#define FILE_PATH DIRECTORY "/origins.json"

static bool is_safe(void)
{
	struct stat status;

	return !lstat(DIRECTORY, &status) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid() && !(status.st_mode & (S_IWGRP | S_IWOTH));
}

json_t *origin_cache__load(const char *key)
{
	g_autofree char *text = NULL;
	json_auto_t *file = NULL;

	if (is_safe() && g_file_get_contents(FILE_PATH, &text, NULL, NULL))
		file = json_loads(text, 0, NULL);
	return json_incref(json_object_get(file, key));
}

void origin_cache__save(const char *key, const json_t *value)
{
	json_auto_t *file = json_pack("{sO}", key, value);
	g_autofree char *text = json_dumps(file, JSON_COMPACT);

	mkdir(DIRECTORY, 0755);
	if (text && is_safe())
		g_file_set_contents_full(FILE_PATH, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0644,
					 NULL);
}
