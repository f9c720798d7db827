/* Finds the RDMA objects that a command left in the kernel, as `rdma resource` lists them. */
#include "reproduction/sweep/orphans.h"

#include "recording/host/host.h"
#include "util/each.h"
#include "util/json.h"

/* The kernel frees some objects in workers, after the process has gone. */
#define LOOKS 10
#define MICROSECONDS_BETWEEN_LOOKS 200000

json_t *orphans__count(GHashTable *pids)
{
	json_auto_t *objects = host__objects();
	json_t *counts = json_object();

	for_each_json(object, objects) {
		const char *kind = json__text(object, "kind", "object");
		int64_t pid = json__number(object, "pid", 0);

		if (json__at(object, "kernel_module") ||
		    (pid && !(pids && g_hash_table_contains(pids, GUINT_TO_POINTER(pid)))))
			continue;
		json__put(counts, kind, json_integer(json__number(counts, kind, 0) + 1));
	}
	return counts;
}

static char *describe_growth(const json_t *before, GHashTable *pids)
{
	g_autoptr(GString) list = g_string_new(NULL);
	json_auto_t *now = orphans__count(pids);
	const json_t *count;
	const char *kind;

	json_object_foreach(now, kind, count) {
		int64_t more = json_integer_value(count) - json__number(before, kind, 0);

		if (more > 0)
			g_string_append_printf(list, "%s%" G_GINT64_FORMAT " %s%s",
					       list->len ? ", " : "", more, kind,
					       more == 1 ? "" : "s");
	}
	return list->len ? g_strdup_printf("it left %s in the kernel", list->str) : NULL;
}

char *orphans__describe_new(const json_t *before, GHashTable *pids)
{
	char *text = describe_growth(before, pids);

	for (int look = 1; text && look < LOOKS; look++) {
		g_free(text);
		g_usleep(MICROSECONDS_BETWEEN_LOOKS);
		text = describe_growth(before, pids);
	}
	return text;
}
