/* Prints whole recordings as text, as JSON Lines and as a Perfetto timeline. */
#include "render/report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "render/line.h"
#include "render/perfetto.h"
#include "render/summary.h"
#include "util/json.h"

struct timeline {
	FILE *out;
	struct pen *pen;
};

static void print_host_line(void *context, const struct host *host)
{
	struct timeline *timeline = context;
	struct pen *pen = timeline->pen;
	json_t *word;
	size_t i;

	pen__add(pen, TONE_STRONG, "# %s: %s, kernel %s, %s:", host->path, host->name,
		 json__text(host->facts, "kernel.release", "unknown"),
		 json__text(host->facts, "start_time", "undated"));
	json_array_foreach(json__at(host->facts, "command"), i, word)
		pen__add(pen, TONE_STRONG, " %s",
			 json_is_string(word) ? json_string_value(word) : "?");
	pen__end_line(pen);
	pen__add(pen, TONE_FAINT, "#%5s %11s %7s %-8s", "seq", "seconds", "thread", "device");
	pen__end_line(pen);
	pen__flush(pen, timeline->out);
}

static void print_event_line(void *context, const struct event *event)
{
	struct timeline *timeline = context;
	struct pen *pen = timeline->pen;

	pen__add(pen, TONE_FAINT, "%6" PRIu64 " %11.6f %7u %-8s ", event->seq,
		 (double)event->time_ns / 1e9, event->tid, event->device ? event->device : "-");
	line__add_event(pen, event);
	pen__end_line(pen);
	pen__flush(pen, timeline->out);
}

int report__print_text(FILE *out, const struct digest *digest, enum report_scope scope)
{
	pen_auto pen = pen__for(out);
	struct timeline timeline = { out, &pen };

	if (scope == REPORT_ALL) {
		int err = digest__visit(
			digest, &(struct visitor){ print_host_line, print_event_line, &timeline });

		if (err)
			return err;
		pen__end_line(&pen);
	}
	if (scope != REPORT_FAILURES) {
		summary__add_verbs(&pen, digest);
		pen__end_line(&pen);
	}
	summary__add_counts(&pen, digest);
	pen__end_line(&pen);
	if (scope != REPORT_VERBS)
		summary__add_failures(&pen, digest, UINT_MAX);
	pen__flush(&pen, out);
	return 0;
}

void report__print_json_line(FILE *out, json_t *object)
{
	char *text = json_dumps(object, JSON_COMPACT | JSON_ENSURE_ASCII);

	if (text)
		fprintf(out, "%s\n", text);
	free(text);
	json_decref(object);
}

static void print_host_json(void *out, const struct host *host)
{
	json_t *json = json_pack("{ss so so}", "kind", "host", "host", json__string(host->name),
				 "file", json__string(host->path));

	json_object_update_missing(json, host->facts);
	report__print_json_line(out, json);
}

static void print_event_json(void *out, const struct event *event)
{
	report__print_json_line(out, event__json(event));
}

static void print_verbs_json(FILE *out, const struct digest *digest)
{
	for (guint i = 0; i < digest->verbs->len; i++) {
		const struct verb_stats *stats = digest->verbs->pdata[i];

		report__print_json_line(out,
					json_pack("{ss ss sI sI sI sI}", "kind", "summary", "verb",
						  stats->verb, "calls", (json_int_t)stats->calls,
						  "failed", (json_int_t)stats->failed, "total_ns",
						  (json_int_t)stats->total_ns, "longest_ns",
						  (json_int_t)stats->longest_ns));
	}
}

int report__print_json(FILE *out, const struct digest *digest, enum report_scope scope)
{
	struct visitor visitor = { print_host_json, print_event_json, out };

	if (scope == REPORT_ALL)
		return digest__visit(digest, &visitor);
	if (scope == REPORT_FAILURES)
		return digest__visit_failures(digest, &visitor);
	print_verbs_json(out, digest);
	return 0;
}

static void add_to_timeline(void *perfetto, const struct event *event)
{
	perfetto__add(perfetto, event);
}

int report__print_perfetto(FILE *out, const struct digest *digest, enum report_scope scope)
{
	struct visitor visitor = { .event = add_to_timeline,
				   .context = perfetto__begin(out, digest->hosts) };
	int err = (scope == REPORT_ALL ? digest__visit : digest__visit_failures)(digest, &visitor);

	perfetto__end(visitor.context);
	return err;
}
