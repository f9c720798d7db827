/* Writes an event on one line. */
#include "render/line.h"

#include <string.h>

#include "recording/decode/remarks.h"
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

static void add_fields(struct text_writer *writer, const struct event *call,
		       enum direction direction, bool with_zeroes)
{
	json_auto_t *noted = NULL;

	if (!call->verb) {
		noted = event__fields_json(call, direction);
		text_writer__add_members(writer, noted);
		return;
	}
	for_each_field(field, direction == DIRECTION_IN ? call->verb->args : call->verb->reply) {
		const struct object *object = event__object_in(call, field);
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
	}
}

void line__add_arguments(struct text_writer *writer, const struct event *call)
{
	add_fields(writer, call, DIRECTION_IN, true);
}

static void add_result(struct text_writer *writer, const struct event *call)
{
	gsize before = writer->text->len, arrow;

	g_string_append(writer->text, " =>");
	arrow = writer->text->len;
	if (call->call.err)
		text_writer__add(writer, call->harmless ? TONE_FAINT : TONE_BAD, " %s",
				 errno__name(call->call.err));
	else
		add_fields(writer, call, DIRECTION_OUT, false);
	if (writer->text->len == arrow)
		g_string_truncate(writer->text, before);
}

static void add_request(struct text_writer *writer, const struct event *call)
{
	if (call->object && call->verb && verb__creates(call->verb) && !call->call.err)
		text_writer__add(writer, TONE_PLAIN, "%s = ", call->object->name);
	text_writer__add(writer, TONE_STRONG, "%s", event__verb(call));
	add_fields(writer, call, DIRECTION_IN, false);
}

void line__add_briefly(struct text_writer *writer, const struct event *call)
{
	add_request(writer, call);
	if (call->verb && !call->verb->args)
		add_result(writer, call);
}

static void add_call(struct text_writer *writer, const struct event *call)
{
	struct firmware_answer answer;

	add_request(writer, call);
	add_result(writer, call);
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
	if (!event__is_injected(event))
		return NULL;
	return g_strdup_printf("injected by %s (%s)", json__text(event->notes, "rule", "a rule"),
			       json__text(event->notes, "backend", "?"));
}

static void add_other(struct text_writer *writer, const struct event *event)
{
	const char *text = json__text(event->notes, "text", NULL);

	text_writer__add(writer, TONE_STRONG, "%s", event__kind_name(event));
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

void line__add_event(struct text_writer *writer, const struct event *event)
{
	g_autofree char *injection = line__injection(event);

	if (event->kind == EVENT_CALL)
		add_call(writer, event);
	else
		add_other(writer, event);
	if (event->harmless)
		text_writer__add(writer, TONE_FAINT, "  # %s",
				 event->recovered ? "recovered" : "harmless");
	if (injection)
		text_writer__add(writer, TONE_FAINT, "  # %s", injection);
}
