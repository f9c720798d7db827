/* Prints recordings and explained failures as text and as JSON Lines. */
#include "render/report.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "render/by_section.h"
#include "render/call_tree.h"
#include "render/failure.h"
#include "render/line.h"
#include "render/overview.h"
#include "util/json.h"

struct timeline {
	FILE *out;
	struct text_writer *writer;
	bool timed;
};

static void print_host_line(void *context, const struct host *host)
{
	struct timeline *timeline = context;
	struct text_writer *writer = timeline->writer;

	text_writer__add(writer, TONE_STRONG, "# %s: %s, kernel %s, %s:", host->path, host->name,
			 json__text(host->facts, "kernel.release", "unknown"),
			 json__text(host->facts, "start_time", "undated"));
	for_each_json(word, json__at(host->facts, "command"))
		text_writer__add(writer, TONE_STRONG, " %s", json_string_value(word) ?: "?");
	text_writer__end_line(writer);
	text_writer__line(writer, TONE_FAINT, "#%5s %11s %7s %-8s", "seq", "seconds", "thread",
			  "device");
	text_writer__flush(writer, timeline->out);
}

static void print_event_line(void *context, const struct event *event)
{
	struct timeline *timeline = context;
	struct text_writer *writer = timeline->writer;

	text_writer__add(writer, TONE_FAINT, "%6" PRIu64 " %11.6f %7u %-8s ", event->seq,
			 (double)event->time_ns / 1e9, event->tid,
			 event->device ? event->device : "-");
	if (event->consumer)
		text_writer__add(writer, TONE_FAINT, "%s: ", event->consumer);
	(timeline->timed ? line__add_timed : line__add_event)(writer, event);
	text_writer__end_line(writer);
	text_writer__flush(writer, timeline->out);
}

int report__print_text(FILE *out, const struct summary *summary, enum report_scope scope)
{
	text_writer_auto writer = text_writer__for(out);
	struct timeline timeline = { out, &writer, summary->filter.slower_ns };

	if (scope == REPORT_ALL) {
		int err = summary__visit(
			summary, &(struct visitor){ print_host_line, print_event_line, &timeline });

		if (err)
			return err;
		text_writer__end_line(&writer);
	}
	if (scope != REPORT_FAILURES) {
		overview__add_verbs(&writer, summary);
		text_writer__end_line(&writer);
	}
	overview__add_counts(&writer, summary);
	text_writer__end_line(&writer);
	if (scope != REPORT_VERBS)
		overview__add_failures(&writer, summary, UINT_MAX);
	else
		by_section__add_table(&writer, summary, UINT_MAX);
	text_writer__flush(&writer, out);
	return 0;
}

void report__print_json_line(FILE *out, json_t *object)
{
	char *text = json_dumps(object, JSON_LINE_FLAGS);

	if (text)
		fprintf(out, "%s\n", text);
	free(text);
	json_decref(object);
}

json_t *report__host_json(const struct host *host)
{
	json_t *json = json_pack("{ss so so}", "kind", "host", "host", json__string(host->name),
				 "file", json__string(host->path));

	json_object_update_missing(json, host->facts);
	return json;
}

static void print_host_json(void *out, const struct host *host)
{
	report__print_json_line(out, report__host_json(host));
}

static void print_event_json(void *out, const struct event *event)
{
	report__print_json_line(out, event__json(event));
}

int report__print_json(FILE *out, const struct summary *summary, enum report_scope scope)
{
	struct visitor visitor = { print_host_json, print_event_json, out };

	if (scope == REPORT_ALL)
		return summary__visit(summary, &visitor);
	if (scope == REPORT_FAILURES)
		return summary__visit_failures(summary, &visitor);
	for_each_pointer(const struct verb_stats, stats, summary->verbs)
		report__print_json_line(out,
					json_pack("{ss ss sI sI sI sI}", "kind", "summary", "verb",
						  stats->verb, "calls", (json_int_t)stats->calls,
						  "failed", (json_int_t)stats->failed, "total_ns",
						  (json_int_t)stats->total_ns, "longest_ns",
						  (json_int_t)stats->longest_ns));
	return 0;
}

void report__print_explanation(FILE *out, const struct summary *summary,
			       const struct failure_group *group, bool json, bool with_tree)
{
	const struct event *event = group->first;
	bool succeeded = event->kind == EVENT_CALL && !event->call.err && !event->failed &&
			 !event__is_injected(event);
	text_writer_auto writer = text_writer__for(out);

	if (json) {
		json_t *object = event__json(event);

		json__put(object, "occurrences", json_integer((json_int_t)group->count));
		report__print_json_line(out, object);
	} else {
		text_writer__end_line(&writer);
		if (succeeded)
			call__add_success(&writer, event);
		else
			failure__add(&writer, group, summary->hosts->len > 1);
		if (!event__diagnosis(event)->cause.text && event->kind != EVENT_LOST && !succeeded)
			text_writer__row(&writer, "cause",
					 "unknown: the evidence at hand does not settle it");
		if (with_tree)
			call_tree__add(&writer, event);
		text_writer__flush(&writer, out);
	}
	fflush(out);
}
