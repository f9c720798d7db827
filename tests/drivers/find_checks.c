/*
 * Prints every failed call of some commands as JSON, with its check. Unlike a run of `verbtrace
 * explain` for each, it loads BPF once and arms each probe once.
 *
 * usage: find_checks DEBUG_DIR 'COMMAND'...
 */
#include <stdio.h>
#include <unistd.h>

#include "decode/decoder.h"
#include "experiment/check.h"
#include "experiment/origin.h"
#include "experiment/origin_search.h"
#include "util/error.h"
#include "util/json.h"
#include "util/scratch.h"

static GArray *queries; /* of struct check_query */
static GPtrArray *calls; /* as JSON, one for each query */

static void need(int err)
{
	if (err >= 0)
		return;
	fprintf(stderr, "find_checks: %s\n", error__text());
	exit(2);
}

static void progress(const char *stage)
{
	static int64_t start;

	start = start ?: g_get_monotonic_time();
	fprintf(stderr, "%6.1f s  %s\n", (g_get_monotonic_time() - start) / 1e6, stage);
}

static void add_queries(const struct workload *workload, const char *path)
{
	g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	struct decoder *decoder;
	struct event *event;

	need(decoder__open(&decoder, path));
	for (; decoder__next(decoder, &event) > 0; event__unref(event)) {
		struct check_query query = {
			workload, { event->verb, event->call.err, 0 }, NULL, false
		};
		char *key;

		if (event->kind != EVENT_CALL || !event->failed || !event->verb)
			continue;
		key = g_strdup_printf("%s %d", event__verb(event), event->call.err);
		query.target.skip = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key));
		g_hash_table_insert(counts, key, GUINT_TO_POINTER(query.target.skip + 1));
		if (event->harmless && !event->recovered)
			continue;
		query.notes = event__json(event);
		json__put(query.notes, "command", json__string(workload->argv[1]));
		g_array_append_val(queries, query);
		g_ptr_array_add(calls, query.notes);
	}
	decoder__close(decoder);
}

/* With one command, live origins are cheaper than a run for each of its failures. */
static void record(struct recorder *recorder, const struct workload *workload, bool live)
{
	struct instrument *instruments[] = { live ? origin__new_live(true) : NULL, NULL };
	scratch_auto *directory = scratch__new();
	g_autofree char *path = g_build_filename(directory, "calls.data", NULL);
	struct run_result result;

	need(recorder__run(recorder, workload, instruments, path, &result));
	if (live)
		origin__free(instruments[0]);
	add_queries(workload, path);
}

static void find_origins(struct recorder *recorder)
{
	g_autofree struct origin_query *origins = g_new0(struct origin_query, queries->len);
	struct check_query *query = (struct check_query *)queries->data;

	for (guint i = 0; i < queries->len; i++)
		origins[i] = (struct origin_query){ .workload = *query[i].workload,
						    .target = query[i].target };
	need(origin_search__run(&(struct origin_search){ .recorder = recorder }, origins,
				queries->len));
	for (guint i = 0; i < queries->len; i++)
		if (origins[i].notes)
			json_object_update_new(query[i].notes, origins[i].notes);
}

int main(int argc, char **argv)
{
	struct workload *workloads = g_new0(struct workload, argc);
	bool live = argc == 3;
	struct recorder *recorder;

	queries = g_array_new(false, false, sizeof(struct check_query));
	calls = g_ptr_array_new();
	progress("loading");
	need(recorder__open(&recorder));
	progress("recording");
	for (int i = 2; i < argc; i++) {
		workloads[i] =
			(struct workload){ .argv = g_strsplit(argv[i], " ", 0), .quiet = true };
		record(recorder, &workloads[i], live);
	}
	progress("finding origins");
	if (!live)
		find_origins(recorder);
	progress("finding checks");
	need(experiment__find_checks(recorder, (struct check_query *)queries->data, queries->len,
				     argv[1]));
	progress("done");
	for (guint i = 0; i < calls->len; i++) {
		json_dumpf(calls->pdata[i], stdout, 0);
		putchar('\n');
	}
	recorder__close(recorder);
	return 0;
}
