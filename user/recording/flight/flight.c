/* Rewrites a growing recording with the records that a plan keeps, and counts the rest. */
#include "recording/flight/flight.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "recording/flight/flight_plan.h"
#include "recording/trace/reader.h"
#include "util/error.h"
#include "util/json.h"
#include "util/output.h"

#define SMALLEST_LIMIT (64u << 10)
/* The ring is not drained during a rewrite, so each must be short: this is some 40,000 calls. */
#define GROWTH_PER_REWRITE (512u << 10)

/* Tried in turn, until the result takes at most half of the limit. */
static const struct flight_budget budgets[] = {
	{ .incidents = 512, .context = 32, .recent = 1024, .objects = UINT_MAX },
	{ .incidents = 64, .context = 16, .recent = 256, .objects = UINT_MAX },
	{ .incidents = 16, .context = 4, .recent = 64, .objects = UINT_MAX },
	{ .incidents = 16, .context = 4, .recent = 64, .objects = 65536 },
	{ .incidents = 16, .context = 4, .recent = 64, .objects = 4096 },
	{ .incidents = 8, .context = 2, .recent = 16, .objects = 256 },
	{ .incidents = 2, .context = 1, .recent = 2, .objects = 16 },
	{ 0 },
};

struct flight {
	char *path;
	char *scratch_path;
	uint64_t limit;
	uint64_t next_rewrite; /* at this size */
	uint64_t failures_shed;
};

/* Facts wait until a kept record needs them, so that those of short-lived processes go too. */
struct rewrite {
	struct trace_writer *writer;
	json_t *host;
	GHashTable *processes; /* pid -> facts not yet written */
	GHashTable *files;
	GHashTable *written_pids;
	uint64_t time_ns;
	uint64_t shed;
	uint64_t lost;
};

int flight__new(struct flight **flight, const char *path, uint64_t limit)
{
	if (limit < SMALLEST_LIMIT)
		return fail(-EINVAL, "a flight recording needs at least %uK", SMALLEST_LIMIT >> 10);
	if (output__is_stream(path))
		return fail(-ESPIPE,
			    "a flight recording is rewritten, so %s must be a regular file", path);
	*flight = g_new(struct flight, 1);
	**flight = (struct flight){
		.path = g_strdup(path),
		.scratch_path = g_strconcat(path, ".rewrite", NULL),
		.limit = limit,
		.next_rewrite = MIN(limit / 4 * 3, GROWTH_PER_REWRITE),
	};
	return 0;
}

void flight__free(struct flight *flight)
{
	if (!flight)
		return;
	g_free(flight->path);
	g_free(flight->scratch_path);
	g_free(flight);
}

static void write_json(struct rewrite *rewrite, enum record_type type, json_t *json)
{
	if (json)
		trace_writer__add(rewrite->writer, &(struct record){ .type = type,
								     .time_ns = rewrite->time_ns,
								     .json = json });
}

static void hold(GHashTable *held, gpointer key, json_t *facts)
{
	json_t *known = g_hash_table_lookup(held, key);

	if (known)
		json_object_update(known, facts);
	else
		g_hash_table_insert(held, key, json_incref(facts));
}

static gpointer key_in(const json_t *json, const char *name)
{
	return GUINT_TO_POINTER((uint32_t)json__number(json, name, 0));
}

static void hold_process(struct rewrite *rewrite, json_t *facts)
{
	gpointer pid = key_in(facts, "pid");

	if (!json__flag(facts, "exited")) {
		hold(rewrite->processes, pid, facts);
		return;
	}
	g_hash_table_remove(rewrite->processes, pid);
	if (g_hash_table_remove(rewrite->written_pids, pid))
		write_json(rewrite, RECORD_PROCESS, facts);
}

static void write_host(struct rewrite *rewrite)
{
	if (json_object_size(rewrite->host))
		write_json(rewrite, RECORD_HOST, rewrite->host);
	json_object_clear(rewrite->host);
}

static void write_kept(struct rewrite *rewrite, const struct record *record)
{
	bool call = record->type == RECORD_CALL;
	gpointer pid = call ? GUINT_TO_POINTER(record->call.pid) : key_in(record->json, "pid");
	gpointer file = call ? GUINT_TO_POINTER(record->call.file) : key_in(record->json, "file");

	rewrite->time_ns = record->time_ns;
	write_host(rewrite);
	write_json(rewrite, RECORD_PROCESS, g_hash_table_lookup(rewrite->processes, pid));
	write_json(rewrite, RECORD_FILE, g_hash_table_lookup(rewrite->files, file));
	g_hash_table_remove(rewrite->processes, pid);
	g_hash_table_remove(rewrite->files, file);
	g_hash_table_add(rewrite->written_pids, pid);
	trace_writer__add(rewrite->writer, record);
}

static void sort_record(struct rewrite *rewrite, const struct flight_plan *plan,
			const struct record *record)
{
	json_t *json = record->json;

	if (record->type == RECORD_HOST) {
		json_object_update(rewrite->host, json);
	} else if (record->type == RECORD_PROCESS) {
		hold_process(rewrite, json);
	} else if (record->type == RECORD_FILE) {
		hold(rewrite->files, key_in(json, "file"), json);
	} else if (record->type == RECORD_EVENT && json__is_text(json, "kind", "lost")) {
		*(json__is_text(json, "reason", "flight") ? &rewrite->shed : &rewrite->lost) +=
			(uint64_t)json__number(json, "count", 0);
	} else if (flight_plan__keeps(plan, record->seq)) {
		write_kept(rewrite, record);
	} else {
		rewrite->shed++;
		if (record->type == RECORD_CALL && record->call.route == ROUTE_CLOSE)
			g_hash_table_remove(rewrite->files, GUINT_TO_POINTER(record->call.file));
	}
}

static void write_losses(struct rewrite *rewrite, uint64_t failures)
{
	json_auto_t *shed = json_pack(
		"{ss sI ss sI so}", "kind", "lost", "count", (json_int_t)rewrite->shed, "reason",
		"flight", "failures", (json_int_t)failures, "text",
		json__format("the flight recorder shed %" PRIu64
			     " calls and events before here, %" PRIu64 " of them failures",
			     rewrite->shed, failures));
	json_auto_t *lost =
		json_pack("{ss sI}", "kind", "lost", "count", (json_int_t)rewrite->lost);

	write_json(rewrite, RECORD_EVENT, rewrite->shed ? shed : NULL);
	write_json(rewrite, RECORD_EVENT, rewrite->lost ? lost : NULL);
}

static int write_scratch(const struct flight *flight, const struct flight_plan *plan,
			 uint64_t failures_shed, struct trace_writer **writer)
{
	g_autoptr(GHashTable) processes = g_hash_table_new_full(NULL, NULL, NULL, json__drop);
	g_autoptr(GHashTable) files = g_hash_table_new_full(NULL, NULL, NULL, json__drop);
	g_autoptr(GHashTable) pids = g_hash_table_new(NULL, NULL);
	json_auto_t *host = json_object();
	struct rewrite rewrite = {
		.host = host, .processes = processes, .files = files, .written_pids = pids
	};
	struct trace_reader *reader = NULL;
	struct record record;
	int err = trace_reader__open(&reader, flight->path);

	output__remove(flight->scratch_path);
	if (!err)
		err = trace_writer__create(&rewrite.writer, flight->scratch_path);
	*writer = rewrite.writer;
	while (!err && (err = trace_reader__next(reader, &record)) > 0) {
		sort_record(&rewrite, plan, &record);
		err = 0;
	}
	trace_reader__close(reader);
	if (err)
		return err;

	write_host(&rewrite);
	for_each_value(json_t, facts, processes)
		write_json(&rewrite, RECORD_PROCESS, facts);
	for_each_value(json_t, facts, files)
		write_json(&rewrite, RECORD_FILE, facts);
	write_losses(&rewrite, failures_shed);
	trace_writer__flush(rewrite.writer);
	return 0;
}

/* Sets *@writer, which the caller closes even on failure, to that of a smaller copy. */
static int shrink(struct flight *flight, struct trace_writer **writer)
{
	uint64_t size = UINT64_MAX, failures_shed = 0;
	struct flight_plan *plan;
	int err = flight_plan__read(&plan, flight->path);

	if (err)
		return err;
	for (size_t i = 0; !err && size > flight->limit / 2 && i < G_N_ELEMENTS(budgets); i++) {
		failures_shed = flight->failures_shed + flight_plan__choose(plan, &budgets[i]);
		trace_writer__close(g_steal_pointer(writer));
		err = write_scratch(flight, plan, failures_shed, writer);
		size = err ? 0 : trace_writer__size(*writer);
	}
	flight_plan__free(plan);
	if (size > flight->limit / 2)
		return fail(-EFBIG,
			    "the facts of the host and its processes fill the limit (raise it)");
	flight->failures_shed = failures_shed;
	flight->next_rewrite = MIN(flight->limit / 4 * 3, 2 * size + GROWTH_PER_REWRITE);
	return err;
}

void flight__keep_bound(struct flight *flight, struct trace_writer **writer)
{
	struct trace_writer *smaller = NULL;
	int err;

	if (trace_writer__size(*writer) < flight->next_rewrite)
		return;
	err = trace_writer__seal(*writer) ?: shrink(flight, &smaller);
	if (!err)
		err = trace_writer__rename(smaller, flight->path);
	if (!err) {
		trace_writer__close(*writer);
		*writer = smaller;
		return;
	}
	notice("the flight recording ends here: %s", error__text());
	trace_writer__stop(*writer, err);
	trace_writer__close(smaller);
	output__remove(flight->scratch_path);
	flight->next_rewrite = UINT64_MAX;
}
