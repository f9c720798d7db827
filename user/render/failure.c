/* Writes one failure as a title and labelled rows. */
#include "render/failure.h"

#include <inttypes.h>

#include "render/line.h"
#include "util/json.h"

#define MOST_CALLERS 5

/* "create_qp on rxe0 failed with EINVAL". */
static void add_title(struct pen *pen, const struct event *event)
{
	bool is_call = event->kind == EVENT_CALL;

	pen__add(pen, TONE_STRONG, "%s", is_call ? event__verb(event) : event__kind_name(event));
	if (!is_call && event->object)
		pen__add(pen, TONE_PLAIN, " of %s", event->object->name);
	if (event->device)
		pen__add(pen, TONE_PLAIN, " on %s", event->device);
	if (is_call && event->call.err) {
		pen__add(pen, TONE_PLAIN, " failed with ");
		pen__add(pen, TONE_BAD, "%s", errno__name(event->call.err));
	} else if (line__outcome(event)) {
		pen__add(pen, TONE_PLAIN, ": ");
		pen__add(pen, TONE_BAD, "%s", line__outcome(event));
	}
}

static void add_heading(struct pen *pen, const struct failure_group *group, bool name_host)
{
	const struct event *event = group->first;
	const char *comm = json__text(event->process, "comm", NULL);

	add_title(pen, event);
	if (event->kind != EVENT_LOST) {
		pen__add(pen, TONE_PLAIN, " (");
		if (name_host)
			pen__add(pen, TONE_PLAIN, "%s, ", event->host->name);
		if (comm)
			pen__add(pen, TONE_PLAIN, "%s, ", comm);
		if (event->pid)
			pen__add(pen, TONE_PLAIN, "pid %u, ", event->pid);
		pen__add(pen, TONE_PLAIN, "call %" PRIu64 ")", event->seq);
	}
	if (group->count > 1)
		pen__add(pen, TONE_STRONG, ", %" PRIu64 " times", group->count);
	if (group->recordings > 1)
		pen__add(pen, TONE_STRONG, " in %u recordings", group->recordings);
	pen__end_line(pen);
}

static void add_members_row(struct pen *pen, const char *label, const json_t *object)
{
	if (!json_object_size(object))
		return;
	pen__start_row(pen, label);
	pen__add_members(pen, object);
	pen__end_line(pen);
}

static void add_request(struct pen *pen, const struct event *event)
{
	if (event->kind == EVENT_CALL && (!event->verb || event->verb->args)) {
		pen__start_row(pen, "asked");
		line__add_arguments(pen, event);
		pen__end_line(pen);
	}
	if (!json_equal(json__at(event->notes, "text"), json__at(event->notes, "cause")))
		pen__row(pen, "what", json__text(event->notes, "text", NULL));
	add_members_row(pen, "request", json__at(event->notes, "work_request"));
	add_members_row(pen, "local", json__at(event->notes, "local"));
	add_members_row(pen, "peer", json__at(event->notes, "peer"));
	add_members_row(pen, "settings", json__at(event->notes, "settings"));
	add_members_row(pen, "memory", json__at(event->notes, "memory"));
	if (json__number(event->notes, "flushed", 0)) {
		g_autofree char *text = g_strdup_printf("%" PRId64 " later requests",
							json__number(event->notes, "flushed", 0));

		pen__row(pen, "flushed", text);
	}
}

void failure__add_origin(struct pen *pen, const json_t *notes)
{
	const char *function = json__text(notes, "origin.function", NULL);
	const json_t *stack = json__at(notes, "stack");

	if (!function)
		return;
	pen__start_row(pen, "origin");
	pen__add(pen, TONE_STRONG, " %s", function);
	pen__add(pen, TONE_PLAIN, " [%s]", json__text(notes, "origin.module", "?"));
	for (size_t i = 1; i < json_array_size(stack); i++) {
		const char *caller = json_string_value(json_array_get(stack, i));

		pen__add(pen, TONE_PLAIN, " < %s", caller ? caller : "?");
	}
	if (json__is_text(notes, "origin.how", "replay"))
		pen__add(pen, TONE_FAINT, " (seen in a replay)");
	pen__end_line(pen);
}

static void add_place(struct pen *pen, const json_t *place)
{
	if (json__at(place, "file"))
		pen__add(pen, TONE_PLAIN, " %s:%" PRId64, json__text(place, "file", "?"),
			 json__number(place, "line", 0));
	pen__add(pen, TONE_PLAIN, " in %s", json__text(place, "function", "?"));
}

/* The frames around the check's own. A function that the compiler split is inlined in itself. */
static void add_inliners(struct pen *pen, const json_t *check)
{
	const char *own = json__text(check, "function", ""), *inner = NULL;
	json_t *frame;
	size_t i;

	json_array_foreach(json__at(check, "inlined"), i, frame) {
		const char *function = json__text(frame, "function", "");

		if (inner && !g_str_equal(function, inner)) {
			pen__start_row(pen, "");
			pen__add(pen, TONE_FAINT, " inlined at");
			add_place(pen, frame);
			pen__end_line(pen);
		}
		if (inner || g_str_equal(function, own))
			inner = function;
	}
}

static void add_check_location(struct pen *pen, const json_t *check)
{
	json_t *item;
	size_t i;

	pen__start_row(pen, "");
	add_place(pen, check);
	if (json__at(check, "symbol"))
		pen__add(pen, TONE_FAINT, " (%s+0x%" PRIx64 " [%s])",
			 json__text(check, "symbol", "?"), json__number(check, "offset", 0),
			 json__text(check, "module", "?"));
	pen__end_line(pen);
	add_inliners(pen, check);
	json_array_foreach(json__at(check, "source"), i, item) {
		int64_t line = json__number(item, "line", 0);
		g_auto(GStrv) parts = g_strsplit(json__text(item, "text", ""), "\t", -1);
		g_autofree char *text = g_strjoinv("    ", parts);

		pen__start_row(pen, "");
		pen__add(pen, line == json__number(check, "line", 0) ? TONE_PLAIN : TONE_FAINT,
			 " %5" PRId64 " | %s", line, text);
		pen__end_line(pen);
	}
}

static void add_check(struct pen *pen, const json_t *notes)
{
	const json_t *check = json__at(notes, "check");

	if (!check) {
		const char *why = json__text(notes, "check_unknown", NULL);
		g_autofree char *text = why ? g_strconcat("unknown: ", why, NULL) : NULL;

		pen__row(pen, "check", text);
		return;
	}
	pen__start_row(pen, "check");
	pen__add(pen, TONE_STRONG, " %s", json__text(check, "text", "?"));
	pen__end_line(pen);
	add_check_location(pen, check);
}

static void add_fix(struct pen *pen, const json_t *notes)
{
	const char *text = json__text(notes, "fix.text", NULL);
	bool verified = json__flag(notes, "fix.verified");

	if (!text)
		return;
	pen__start_row(pen, "fix");
	pen__add(pen, TONE_PLAIN, " %s", text);
	pen__add(pen, verified ? TONE_GOOD : TONE_FAINT, " (%s)",
		 verified ? "verified: the replay succeeds with it" : "advice, not verified");
	pen__end_line(pen);
}

void failure__add_callers(struct pen *pen, const json_t *frames)
{
	if (!json_array_size(frames))
		return;
	pen__start_row(pen, "caller");
	for (size_t i = 0; i < MIN(json_array_size(frames), MOST_CALLERS); i++) {
		const json_t *frame = json_array_get(frames, i);
		g_autofree char *file = g_path_get_basename(json__text(frame, "file", "?"));

		/* The C library's start-up code is under every call. */
		if (i && g_str_has_prefix(file, "libc.so"))
			break;
		g_string_append(pen->text, i ? " <" : "");
		if (json__at(frame, "function"))
			pen__add(pen, TONE_PLAIN, " %s", json__text(frame, "function", "?"));
		else
			pen__add(pen, TONE_PLAIN, " %s+0x%" PRIx64, file,
				 json__number(frame, "offset", 0));
	}
	pen__end_line(pen);
}

static void add_history(struct pen *pen, const GPtrArray *history)
{
	for (guint i = 0; history && i < history->len; i++) {
		pen__start_row(pen, i ? "" : "history");
		g_string_append_c(pen->text, ' ');
		line__add_briefly(pen, history->pdata[i]);
		pen__end_line(pen);
	}
}

void failure__add(struct pen *pen, const struct failure_group *group, bool name_host)
{
	const struct event *event = group->first;
	g_autofree char *injection = line__injection(event);

	add_heading(pen, group, name_host);
	add_request(pen, event);
	pen__row(pen, "fault", injection);
	failure__add_origin(pen, event->notes);
	add_check(pen, event->notes);
	pen__row(pen, "cause", json__text(event->notes, "cause", NULL));
	add_fix(pen, event->notes);
	failure__add_callers(pen, json__at(event->notes, "call_site"));
	add_history(pen, event->history);
}
