/* Writes an event on one line. */
#include "render/line.h"

#include <string.h>

#include "recording/decode/decoder.h"
#include "recording/decode/remarks.h"
#include "util/clock.h"
#include "util/json.h"

/*
 * Zero is left out as in scenarios, unless it is a named state or a choice that a mask announces.
 */
static bool is_worth_showing(const struct field *field, const struct value *value,
			     enum direction direction)
{
	if (!value__is_zero(value))
		return true;
	if (direction == DIRECTION_OUT)
		return !strcmp(field->name, "event") || !strcmp(field->name, "qp_state");
	return field->role == ROLE_GID_INDEX || g_str_has_suffix(field->name, "is_global") ||
	       (field->needs && field->type == FIELD_ENUM);
}

/* What goes first where a line is too wide. The object of a call and its first result never do. */
enum rank {
	RANK_VALUE,
	RANK_OTHER_OBJECT,
	RANK_MASK,
	RANK_LATER_RESULT,
};

static void rank_field(struct text_writer *writer, gsize start, const struct event *call,
		       const struct field *field, enum direction direction)
{
	if (direction == DIRECTION_OUT)
		text_writer__allow_omitting(writer, start, RANK_LATER_RESULT);
	else if (field->type != FIELD_OBJECT)
		text_writer__allow_omitting(writer, start,
					    field->type == FIELD_MASK ? RANK_MASK : RANK_VALUE);
	else if (field != call->verb->args || verb__creates(call->verb))
		text_writer__allow_omitting(writer, start, RANK_OTHER_OBJECT);
}

static void add_fields(struct text_writer *writer, const struct event *call,
		       enum direction direction, bool with_zeroes)
{
	const gsize first = writer->text->len;
	json_auto_t *noted = NULL;

	if (!call->verb) {
		noted = event__fields_json(call, direction);
		text_writer__add_members(writer, noted);
		text_writer__allow_omitting(writer, first, RANK_VALUE);
		return;
	}
	for_each_field(field, direction == DIRECTION_IN ? call->verb->args : call->verb->reply) {
		const struct object *object = event__object_in(call, field);
		const gsize start = writer->text->len;
		struct value value;

		if (object && field == call->verb->reply)
			continue;
		if (object) {
			g_string_append_printf(writer->text, " %s=%s", field->name, object->name);
		} else if ((direction == DIRECTION_IN ? event__arg : event__reply)(call, field,
										   &value) &&
			   (with_zeroes || field->type == FIELD_OBJECT ||
			    is_worth_showing(field, &value, direction))) {
			g_string_append_printf(writer->text, " %s=", field->name);
			value__format(writer->text, field, &value);
		}
		if (writer->text->len > start && (direction == DIRECTION_IN || start > first))
			rank_field(writer, start, call, field, direction);
	}
}

void line__add_arguments(struct text_writer *writer, const struct event *call)
{
	add_fields(writer, call, DIRECTION_IN, true);
}

static void add_result(struct text_writer *writer, const struct event *call, bool always)
{
	gsize before = writer->text->len, arrow;

	g_string_append(writer->text, " =>");
	arrow = writer->text->len;
	if (call->call.err)
		text_writer__add(writer, call->harmless ? TONE_FAINT : TONE_BAD, " %s",
				 errno__name(call->call.err));
	else
		add_fields(writer, call, DIRECTION_OUT, false);
	if (writer->text->len == arrow && always)
		g_string_append(writer->text, " ok");
	else if (writer->text->len == arrow)
		g_string_truncate(writer->text, before);
}

static void add_request(struct text_writer *writer, const struct event *call)
{
	if (call->object && call->verb && verb__creates(call->verb) && !call->call.err)
		text_writer__add(writer, TONE_PLAIN, "%s = ", call->object->name);
	text_writer__add(writer, event__is_failure(call) ? TONE_BAD : TONE_STRONG, "%s",
			 event__verb(call));
	add_fields(writer, call, DIRECTION_IN, false);
}

void line__add_briefly(struct text_writer *writer, const struct event *call)
{
	add_request(writer, call);
	if (call->verb && !call->verb->args)
		add_result(writer, call, false);
}

static void add_duration(struct text_writer *writer, uint64_t ns)
{
	if (ns < NS_PER_MS)
		text_writer__add(writer, TONE_FAINT, " <%u us>", (unsigned)ns / 1000);
	else if (ns < NS_PER_S)
		text_writer__add(writer, TONE_FAINT, " <%.2f ms>", (double)ns / NS_PER_MS);
	else
		text_writer__add(writer, TONE_FAINT, " <%.3f s>", (double)ns / NS_PER_S);
}

static void add_call(struct text_writer *writer, const struct event *call, bool timed)
{
	add_request(writer, call);
	add_result(writer, call, timed);
	if (timed && call->call.route != ROUTE_CLOSE)
		add_duration(writer, call->call.duration_ns);
}

static void add_unfinished(struct text_writer *writer, const struct event *call)
{
	add_request(writer, call);
	text_writer__add(writer, TONE_STRONG, " <unfinished>");
}

static void add_origin(struct text_writer *writer, const struct event *call)
{
	struct firmware_answer answer;

	if (event__firmware(call, &answer)) {
		g_autofree char *text = firmware_answer__text(&answer);

		text_writer__add(writer, TONE_FAINT, "  # firmware %s", text);
	} else if (!call->harmless && call->failed && event__diagnosis(call)->origin)
		text_writer__add(writer, TONE_FAINT, "  # from %s",
				 event__diagnosis(call)->origin->frame.function);
}

const char *line__outcome(const struct event *event)
{
	return json__text(event->notes, "event", json__text(event->notes, "status", NULL));
}

char *line__injection(const struct event *event)
{
	const char *function = json__text(event->notes, "failed_step.function", NULL);

	if (!event__is_injected(event))
		return NULL;
	if (function)
		return g_strdup_printf("injected by %s (in %s)", event__rule(event) ?: "a rule",
				       function);
	return g_strdup_printf("injected by %s (%s)", json__text(event->notes, "rule", "a rule"),
			       json__text(event->notes, "backend", "?"));
}

static void add_other(struct text_writer *writer, const struct event *event)
{
	const char *text = json__text(event->notes, "text", NULL);

	text_writer__add(writer, event__is_failure(event) ? TONE_BAD : TONE_STRONG, "%s",
			 event__kind_name(event));
	if (event->object)
		text_writer__add(writer, TONE_PLAIN, " %s", event->object->name);
	if (line__outcome(event))
		text_writer__add(writer, event__is_failure(event) ? TONE_BAD : TONE_PLAIN, " %s",
				 line__outcome(event));
	if (text)
		text_writer__add(writer, TONE_PLAIN, ": %s", text);
	else if (!line__outcome(event))
		text_writer__add_members(writer, event->notes);
}

static void add_event(struct text_writer *writer, const struct event *event, bool timed)
{
	g_autofree char *injection = line__injection(event);
	gsize comments;

	if (event->kind == EVENT_CALL)
		add_call(writer, event, timed);
	else if (event__is_unfinished(event))
		add_unfinished(writer, event);
	else
		add_other(writer, event);
	comments = writer->text->len;
	if (event->kind == EVENT_CALL)
		add_origin(writer, event);
	if (event->harmless)
		text_writer__add(writer, TONE_FAINT, "  # %s",
				 event->recovered ? "recovered" : "harmless");
	if (injection)
		text_writer__add(writer, TONE_FAINT, "  # %s", injection);
	text_writer__shorten(writer, comments);
}

void line__add_event(struct text_writer *writer, const struct event *event)
{
	add_event(writer, event, false);
}

void line__add_timed(struct text_writer *writer, const struct event *event)
{
	add_event(writer, event, true);
}
