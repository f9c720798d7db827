/*
 * Prints every failed call of some commands as JSON, with its check. Unlike a run of `verbtrace
 * explain` for each, it loads BPF once and arms each probe once.
 *
 * usage: find_checks DEBUG_DIR 'COMMAND'...
 */
#include <stdio.h>
#include <unistd.h>

#include "recording/decode/decoder.h"
#include "recording/origins/origin_probes.h"
#include "reproduction/experiment/check.h"
#include "reproduction/experiment/origin.h"
#include "util/error.h"
#include "util/json.h"
#include "util/scratch.h"

static GArray *queries; /* of struct check_query */
static json_t *calls; /* one for each query */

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

static void add_query(const struct workload *workload, const struct event *call, GHashTable *counts)
{
	struct check_query query = { workload, { call->verb, call->call.err, 0 } };
	char *key = g_strdup_printf("%p %s %d", workload, event__verb(call), call->call.err);
	json_t *json;

	query.target.skip = GPOINTER_TO_UINT(g_hash_table_lookup(counts, key));
	g_hash_table_insert(counts, key, GUINT_TO_POINTER(query.target.skip + 1));
	if (call->harmless && !call->recovered)
		return;
	query.origin = origin__read(call->notes);
	json_array_append_new(calls, json = event__json(call));
	json__put(json, "command", json__string(workload->argv[1]));
	g_array_append_val(queries, query);
}

/* Each process in the recording is the next workload, and the last workload takes any others. */
static void add_queries(const struct workload *workload, const char *path)
{
	g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	decoder_autoptr *decoder = NULL;
	struct event *event;
	uint32_t pid = 0;

	need(decoder__open(&decoder, path));
	for (; decoder__next(decoder, &event) > 0; event__unref(event)) {
		if (event->kind != EVENT_CALL || !event->verb || event->call.route == ROUTE_CLOSE)
			continue;
		workload += pid && event->pid != pid && workload[1].argv;
		pid = event->pid;
		if (event->failed && event->call.route != ROUTE_LIBRARY)
			add_query(workload, event, counts);
	}
}

static void record(struct recorder *recorder, const struct workload *workloads, char *script)
{
	struct workload all = { .argv = (char *[]){ "sh", "-c", script, NULL }, .quiet = true };
	struct instrument *instruments[] = {
		origin__live_is_quick() ? origin_probes__new(ORIGIN_SEEN_LIVE, NULL, true) : NULL,
		NULL
	};
	scratch_auto *directory = scratch__new();
	g_autofree char *path = g_build_filename(directory, "calls.data", NULL);
	struct run_result result;

	need(recorder__run(recorder, &all, instruments, path, &result));
	if (instruments[0])
		origin_probes__free(instruments[0]);
	add_queries(workloads, path);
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
		query[i].origin = origins[i].origin;
}

static void print_calls(void)
{
	for (guint i = 0; i < queries->len; i++) {
		const struct check_query *query = &g_array_index(queries, struct check_query, i);
		json_t *call = json_array_get(calls, i);

		origin__write(query->origin, call);
		check__write(query->check, call);
		json__put(call, "check_unknown", json__string(query->why_unknown));
		json_dumpf(call, stdout, 0);
		putchar('\n');
	}
}

int main(int argc, char **argv)
{
	struct workload *workloads = g_new0(struct workload, argc);
	g_autofree char *script = g_strjoinv("; ", argv + 2);
	struct recorder *recorder = NULL;

	calls = json_array();
	queries = g_array_new(false, false, sizeof(struct check_query));
	for (int i = 2; i < argc; i++)
		workloads[i - 2] =
			(struct workload){ .argv = g_strsplit(argv[i], " ", 0), .quiet = true };
	progress("loading");
	need(recorder__open(&recorder, HOOKS_AUTO));
	progress("recording");
	record(recorder, workloads, script);
	progress("finding origins");
	if (!origin__live_is_quick())
		find_origins(recorder);
	progress("finding checks");
	need(experiment__find_checks(recorder, (struct check_query *)queries->data, queries->len,
				     argv[1]));
	progress("done");
	print_calls();
	recorder__close(recorder);
	return 0;
}
