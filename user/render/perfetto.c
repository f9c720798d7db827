/*
 * A timeline in the JSON trace format that Perfetto and chrome://tracing open: a track for each
 * process and thread, with failures marked. The hosts' wall clocks place their recordings on it.
 */

#include <inttypes.h>

#include "render/line.h"
#include "render/report.h"
#include "util/json.h"

/* No real pid is this high, so these are free for a pid that another host has taken. */
#define FIRST_SPARE_PID (1u << 22)

struct perfetto {
	FILE *out;
	bool started;
	uint64_t origin_ns; /* on the wall clock: the start of the earliest recording */
	GHashTable *tracks; /* "pid host" -> the pid in the timeline */
	GHashTable *taken_pids;
	uint32_t next_spare_pid;
};

/* Times are in microseconds, which are written by hand because a double would round them. */
static void print_time(FILE *out, const char *key, uint64_t ns)
{
	fprintf(out, ",\"%s\":%" PRIu64 ".%03u", key, ns / 1000, (unsigned)(ns % 1000));
}

/* Takes @json. */
static void print_item(struct perfetto *perfetto, json_t *json, uint64_t time_ns,
		       const uint64_t *duration_ns)
{
	fputs(perfetto->started ? ",\n{" : "\n{", perfetto->out);
	perfetto->started = true;
	json_dumpf(json, perfetto->out, JSON_COMPACT | JSON_EMBED | JSON_ENSURE_ASCII);
	print_time(perfetto->out, "ts", time_ns);
	if (duration_ns)
		print_time(perfetto->out, "dur", *duration_ns);
	fputc('}', perfetto->out);
	json_decref(json);
}

static uint32_t track_of(struct perfetto *perfetto, const struct event *event)
{
	g_autofree char *key = g_strdup_printf("%u %s", event->pid, event->host->path);
	uint32_t pid = GPOINTER_TO_UINT(g_hash_table_lookup(perfetto->tracks, key));
	json_t *name;

	if (pid)
		return pid;
	pid = event->pid;
	if (!pid || pid >= FIRST_SPARE_PID ||
	    !g_hash_table_add(perfetto->taken_pids, GUINT_TO_POINTER(pid)))
		pid = perfetto->next_spare_pid++;
	g_hash_table_insert(perfetto->tracks, g_steal_pointer(&key), GUINT_TO_POINTER(pid));

	name = event->pid ? json__format("%s on %s (pid %u)", event->process->comm ?: "process",
					 event->host->name, event->pid) :
			    json__format("host %s", event->host->name);
	print_item(perfetto,
		   json_pack("{ss ss sI s{so}}", "ph", "M", "name", "process_name", "pid",
			     (json_int_t)pid, "args", "name", name),
		   0, NULL);
	return pid;
}

static json_t *title_of(const struct event *event)
{
	if (event->kind != EVENT_CALL)
		return json__string(
			line__outcome(event) ?:
				json__text(event->notes, "text", event__kind_name(event)));
	if (!event->call.err)
		return json__string(event__verb(event));
	return json__format("%s: %s%s", event__verb(event), errno__name(event->call.err),
			    event__is_injected(event) ? " (injected)" :
			    event->recovered	      ? " (recovered)" :
			    event->harmless	      ? " (harmless)" :
							"");
}

static void add_event(void *context, const struct event *event)
{
	struct perfetto *perfetto = context;
	uint64_t start = event->host->start_realtime_ns;
	uint64_t time_ns = event->time_ns + start - MIN(start, perfetto->origin_ns);
	json_int_t pid = track_of(perfetto, event);
	json_int_t tid = event->tid && event->tid != event->pid ? event->tid : pid;
	bool failure = event__is_failure(event), call = event->kind == EVENT_CALL;
	json_t *item =
		json_pack("{ss so ss sI sI so}", "ph", call ? "X" : "i", "name", title_of(event),
			  "cat", failure ? "failure" : event__kind_name(event), "pid", pid, "tid",
			  tid, "args", event__json(event));

	if (failure)
		json__put(item, "cname", json_string("terrible"));
	if (!call)
		json__put(item, "s", json_string("p"));
	print_item(perfetto, item, time_ns, call ? &event->call.duration_ns : NULL);

	/* A failed call is too short to see in a long run. A mark keeps its size at any zoom. */
	if (failure && call)
		print_item(perfetto,
			   json_pack("{ss ss so ss sI sI}", "ph", "i", "s", "p", "name",
				     title_of(event), "cat", "failure", "pid", pid, "tid", tid),
			   time_ns, NULL);
}

int report__print_perfetto(FILE *out, const struct summary *summary, enum report_scope scope)
{
	g_autoptr(GHashTable) tracks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) taken_pids = g_hash_table_new(NULL, NULL);
	struct perfetto perfetto = { out, false, UINT64_MAX, tracks, taken_pids, FIRST_SPARE_PID };
	struct visitor visitor = { .event = add_event, .context = &perfetto };
	int err;

	for_each_pointer(const struct host, host, summary->hosts)
		if (host->start_realtime_ns)
			perfetto.origin_ns =
				MIN(perfetto.origin_ns, (uint64_t)host->start_realtime_ns);
	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
	err = (scope == REPORT_ALL ? summary__visit : summary__visit_failures)(summary, &visitor);
	fputs("\n]}\n", out);
	return err;
}
