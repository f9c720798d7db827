/* Reads the limits that the RDMA cgroup controller puts on a process. */
#include <string.h>
#include <unistd.h>

#include "recording/host/host_parts.h"
#include "util/json.h"
#include "util/sysfs.h"

#define CGROUP_ROOT "/sys/fs/cgroup"

/*
 * Under cgroup version 1 the controller has a tree of its own: "5:rdma:/job" in /proc/PID/cgroup.
 */
static char *cgroup_directory(const char *cgroup, pid_t pid)
{
	g_autofree char *text = NULL;
	const char *line;

	if (access(CGROUP_ROOT "/rdma/tasks", F_OK))
		return cgroup ? g_build_filename(CGROUP_ROOT, cgroup, NULL) : NULL;
	text = sysfs__read("/proc/%d/cgroup", pid);
	line = text ? strstr(text, ":rdma:") : NULL;
	if (!line)
		return NULL;
	line += strlen(":rdma:");
	return g_strdup_printf(CGROUP_ROOT "/rdma%.*s", (int)strcspn(line, "\n"), line);
}

/* Each line is like "rxe0 hca_handle=2 hca_object=max". */
static json_t *read_counts(const char *directory, const char *file)
{
	g_autofree char *text = sysfs__read("%s/%s", directory, file);
	g_auto(GStrv) lines = g_strsplit(text ? text : "", "\n", -1);
	json_t *devices = json_object();

	for (char **line = lines; *line; line++) {
		g_auto(GStrv) words = g_strsplit_set(*line, " =", -1);
		json_t *counts = json_object();

		for (size_t i = 1; i + 1 < g_strv_length(words); i += 2)
			json_object_set_new(
				counts, words[i],
				json_integer(strcmp(words[i + 1], "max") ?
						     g_ascii_strtoll(words[i + 1], NULL, 10) :
						     -1));
		json_object_set_new(devices, words[0], counts);
	}
	return devices;
}

static int64_t room(const json_t *max, const json_t *current, const char *resource)
{
	int64_t limit = json__number(max, resource, -1);

	return limit < 0 ? INT64_MAX : limit - json__number(current, resource, 0);
}

static json_t *member(json_t *object, const char *key)
{
	if (!json_object_get(object, key))
		json_object_set_new(object, key, json_object());
	return json_object_get(object, key);
}

static void keep_tightest(json_t *limits, const char *device, json_t *max, const json_t *current)
{
	json_t *kept_max = member(member(limits, "max"), device);
	json_t *kept_current = member(member(limits, "current"), device);
	const char *resource;
	json_t *limit;

	json_object_foreach(max, resource, limit) {
		if (json_object_get(kept_max, resource) &&
		    room(max, current, resource) >= room(kept_max, kept_current, resource))
			continue;
		json_object_set(kept_max, resource, limit);
		json_object_set(kept_current, resource, json_object_get(current, resource));
	}
}

json_t *host__rdma_cgroup(const char *cgroup, pid_t pid)
{
	g_autofree char *directory = cgroup_directory(cgroup, pid);
	json_t *limits = NULL;

	while (directory && g_str_has_prefix(directory, CGROUP_ROOT)) {
		json_t *max = read_counts(directory, "rdma.max");
		json_t *current =
			json_object_size(max) ? read_counts(directory, "rdma.current") : NULL;
		const char *device;
		json_t *counts;

		if (current && !limits)
			limits = json_object();
		json_object_foreach(max, device, counts)
			keep_tightest(limits, device, counts, json_object_get(current, device));
		json_decref(max);
		json_decref(current);
		*strrchr(directory, '/') = '\0';
	}
	return limits;
}
