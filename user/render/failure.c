/* Writes one failure as a title and labelled rows. */
#include "render/failure.h"

#include <inttypes.h>

#include "render/line.h"
#include "util/json.h"

#define MOST_CALLERS 5

/* "create_qp on rxe0 failed with EINVAL". */
static void add_title(struct text_writer *writer, const struct event *event)
{
	bool is_call = event->kind == EVENT_CALL;

	text_writer__add(writer, TONE_STRONG, "%s",
			 is_call ? event__verb(event) : event__kind_name(event));
	if (!is_call && event->object)
		text_writer__add(writer, TONE_PLAIN, " of %s", event->object->name);
	if (event->device)
		text_writer__add(writer, TONE_PLAIN, " on %s", event->device);
	if (is_call && event->call.err) {
		text_writer__add(writer, TONE_PLAIN, " failed with ");
		text_writer__add(writer, TONE_BAD, "%s", errno__name(event->call.err));
	} else if (line__outcome(event)) {
		text_writer__add(writer, TONE_PLAIN, ": ");
		text_writer__add(writer, TONE_BAD, "%s", line__outcome(event));
	}
}

static void add_heading(struct text_writer *writer, const struct failure_group *group,
			bool name_host)
{
	const struct event *event = group->first;
	const char *comm = json__text(event->process, "comm", NULL);

	add_title(writer, event);
	if (event->kind != EVENT_LOST) {
		text_writer__add(writer, TONE_PLAIN, " (");
		if (name_host)
			text_writer__add(writer, TONE_PLAIN, "%s, ", event->host->name);
		if (comm)
			text_writer__add(writer, TONE_PLAIN, "%s, ", comm);
		if (event->pid)
			text_writer__add(writer, TONE_PLAIN, "pid %u, ", event->pid);
		text_writer__add(writer, TONE_PLAIN, "call %" PRIu64 ")", event->seq);
	}
	if (group->count > 1)
		text_writer__add(writer, TONE_STRONG, ", %" PRIu64 " times", group->count);
	if (group->recordings > 1)
		text_writer__add(writer, TONE_STRONG, " in %u recordings", group->recordings);
	text_writer__end_line(writer);
}

static void add_members_row(struct text_writer *writer, const char *label, const json_t *object)
{
	if (!json_object_size(object))
		return;
	text_writer__start_row(writer, label);
	text_writer__add_members(writer, object);
	text_writer__end_line(writer);
}

static void add_request(struct text_writer *writer, const struct event *event)
{
	if (event->kind == EVENT_CALL && (!event->verb || event->verb->args)) {
		text_writer__start_row(writer, "asked");
		line__add_arguments(writer, event);
		text_writer__end_line(writer);
	}
	if (!json_equal(json__at(event->notes, "text"), json__at(event->notes, "cause")))
		text_writer__row(writer, "what", json__text(event->notes, "text", NULL));
	add_members_row(writer, "request", json__at(event->notes, "work_request"));
	add_members_row(writer, "local", json__at(event->notes, "local"));
	add_members_row(writer, "peer", json__at(event->notes, "peer"));
	add_members_row(writer, "settings", json__at(event->notes, "settings"));
	add_members_row(writer, "memory", json__at(event->notes, "memory"));
	if (json__number(event->notes, "flushed", 0)) {
		g_autofree char *text = g_strdup_printf("%" PRId64 " later requests",
							json__number(event->notes, "flushed", 0));

		text_writer__row(writer, "flushed", text);
	}
}

void failure__add_origin(struct text_writer *writer, const json_t *notes)
{
	const char *function = json__text(notes, "origin.function", NULL);
	const json_t *stack = json__at(notes, "stack");

	if (!function)
		return;
	text_writer__start_row(writer, "origin");
	text_writer__add(writer, TONE_STRONG, " %s", function);
	text_writer__add(writer, TONE_PLAIN, " [%s]", json__text(notes, "origin.module", "?"));
	for (size_t i = 1; i < json_array_size(stack); i++) {
		const char *caller = json_string_value(json_array_get(stack, i));

		text_writer__add(writer, TONE_PLAIN, " < %s", caller ? caller : "?");
	}
	if (json__is_text(notes, "origin.how", "replay"))
		text_writer__add(writer, TONE_FAINT, " (seen in a replay)");
	text_writer__end_line(writer);
}

static void add_place(struct text_writer *writer, const json_t *place)
{
	if (json__at(place, "file"))
		text_writer__add(writer, TONE_PLAIN, " %s:%" PRId64, json__text(place, "file", "?"),
				 json__number(place, "line", 0));
	text_writer__add(writer, TONE_PLAIN, " in %s", json__text(place, "function", "?"));
}

/* The frames around the check's own. A function that the compiler split is inlined in itself. */
static void add_inliners(struct text_writer *writer, const json_t *check)
{
	const char *own = json__text(check, "function", ""), *inner = NULL;
	json_t *frame;
	size_t i;

	json_array_foreach(json__at(check, "inlined"), i, frame) {
		const char *function = json__text(frame, "function", "");

		if (inner && !g_str_equal(function, inner)) {
			text_writer__start_row(writer, "");
			text_writer__add(writer, TONE_FAINT, " inlined at");
			add_place(writer, frame);
			text_writer__end_line(writer);
		}
		if (inner || g_str_equal(function, own))
			inner = function;
	}
}

static void add_check_location(struct text_writer *writer, const json_t *check)
{
	json_t *item;
	size_t i;

	text_writer__start_row(writer, "");
	add_place(writer, check);
	if (json__at(check, "symbol"))
		text_writer__add(writer, TONE_FAINT, " (%s+0x%" PRIx64 " [%s])",
				 json__text(check, "symbol", "?"), json__number(check, "offset", 0),
				 json__text(check, "module", "?"));
	text_writer__end_line(writer);
	add_inliners(writer, check);
	json_array_foreach(json__at(check, "source"), i, item) {
		int64_t line = json__number(item, "line", 0);
		g_auto(GStrv) parts = g_strsplit(json__text(item, "text", ""), "\t", -1);
		g_autofree char *text = g_strjoinv("    ", parts);

		text_writer__start_row(writer, "");
		text_writer__add(writer,
				 line == json__number(check, "line", 0) ? TONE_PLAIN : TONE_FAINT,
				 " %5" PRId64 " | %s", line, text);
		text_writer__end_line(writer);
	}
}

static void add_check(struct text_writer *writer, const json_t *notes)
{
	const json_t *check = json__at(notes, "check");

	if (!check) {
		const char *why = json__text(notes, "check_unknown", NULL);
		g_autofree char *text = why ? g_strconcat("unknown: ", why, NULL) : NULL;

		text_writer__row(writer, "check", text);
		return;
	}
	text_writer__start_row(writer, "check");
	text_writer__add(writer, TONE_STRONG, " %s", json__text(check, "text", "?"));
	text_writer__end_line(writer);
	add_check_location(writer, check);
}

static void add_fix(struct text_writer *writer, const json_t *notes)
{
	const char *text = json__text(notes, "fix.text", NULL);
	bool verified = json__flag(notes, "fix.verified");

	if (!text)
		return;
	text_writer__start_row(writer, "fix");
	text_writer__add(writer, TONE_PLAIN, " %s", text);
	text_writer__add(writer, verified ? TONE_GOOD : TONE_FAINT, " (%s)",
			 verified ? "verified: the replay succeeds with it" :
				    "advice, not verified");
	text_writer__end_line(writer);
}

void failure__add_callers(struct text_writer *writer, const json_t *frames)
{
	if (!json_array_size(frames))
		return;
	text_writer__start_row(writer, "caller");
	for (size_t i = 0; i < MIN(json_array_size(frames), MOST_CALLERS); i++) {
		const json_t *frame = json_array_get(frames, i);
		g_autofree char *file = g_path_get_basename(json__text(frame, "file", "?"));

		/* The C library's start-up code is under every call. */
		if (i && g_str_has_prefix(file, "libc.so"))
			break;
		g_string_append(writer->text, i ? " <" : "");
		if (json__at(frame, "function"))
			text_writer__add(writer, TONE_PLAIN, " %s",
					 json__text(frame, "function", "?"));
		else
			text_writer__add(writer, TONE_PLAIN, " %s+0x%" PRIx64, file,
					 json__number(frame, "offset", 0));
	}
	text_writer__end_line(writer);
}

static void add_history(struct text_writer *writer, const GPtrArray *history)
{
	for (guint i = 0; history && i < history->len; i++) {
		text_writer__start_row(writer, i ? "" : "history");
		g_string_append_c(writer->text, ' ');
		line__add_briefly(writer, history->pdata[i]);
		text_writer__end_line(writer);
	}
}

void failure__add(struct text_writer *writer, const struct failure_group *group, bool name_host)
{
	const struct event *event = group->first;
	g_autofree char *injection = line__injection(event);

	add_heading(writer, group, name_host);
	add_request(writer, event);
	text_writer__row(writer, "fault", injection);
	failure__add_origin(writer, event->notes);
	add_check(writer, event->notes);
	text_writer__row(writer, "cause", json__text(event->notes, "cause", NULL));
	add_fix(writer, event->notes);
	failure__add_callers(writer, json__at(event->notes, "call_site"));
	add_history(writer, event->history);
}
