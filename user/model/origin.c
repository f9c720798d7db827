/* Builds an origin, and is the only code that knows its keys in JSON. */
#include "model/origin.h"

#include <string.h>

#include "model/list.h"
#include "util/intern.h"
#include "util/json.h"

struct origin *origin__new(enum origin_how how, const struct frame *frame)
{
	struct origin *origin = g_new(struct origin, 1);

	*origin = (struct origin){ how, *frame, NULL, g_array_new(false, false, sizeof(*frame)),
				   g_ptr_array_new() };
	origin->frame.function = frame->function ?: "?";
	origin->frame.module = frame->module ?: "?";
	return origin;
}

static bool is_part_of(const struct frame *part, const char *function)
{
	return g_str_has_prefix(part->symbol, function) &&
	       g_str_has_prefix(part->symbol + strlen(function), ".part");
}

void origin__add_frame(struct origin *origin, const struct frame *frame)
{
	GArray *frames = origin->frames;

	if (!frames->len ||
	    !is_part_of(&g_array_index(frames, struct frame, frames->len - 1), frame->function))
		g_ptr_array_add(origin->stack, (gpointer)frame->function);
	g_array_append_val(frames, *frame);
}

void origin__clear(struct origin **origin)
{
	if (!*origin)
		return;
	g_array_unref((*origin)->frames);
	g_ptr_array_unref((*origin)->stack);
	g_clear_pointer(origin, g_free);
}

bool origin__is_in_function(const struct origin *origin, const char *function)
{
	return origin && !g_strcmp0(origin->frame.function, function);
}

const char *origin__module(const struct origin *origin)
{
	return origin->built_in_as ?: origin->frame.module;
}

bool origin__is_in_module(const struct origin *origin, const char *module)
{
	return origin && !g_strcmp0(origin__module(origin), module);
}

void origin__write(const struct origin *origin, json_t *notes)
{
	json_t *json, *stack, *frames;

	if (!origin)
		return;
	json__put(notes, "origin", json = json_object());
	frame__write(&origin->frame, json);
	json__put(json, "how", json_string(origin->how == ORIGIN_SEEN_LIVE ? "live" : "replay"));
	json__put(json, "inferred_through", json__string(origin->inferred_through));
	json__put(json, "built_in_as", json__string(origin->built_in_as));
	json__put(json, "file", json__string(origin->file));
	json__put(json, "line", origin->file ? json_integer(origin->line) : NULL);
	json__put(json, "line_of_test", origin->line_of_test ? json_true() : NULL);
	json_object_del(notes, "stack");
	json_object_del(notes, "frames");
	if (!origin->stack->len && !origin->frames->len)
		return;
	json__put(notes, "stack", stack = json_array());
	for (guint i = 0; i < origin->stack->len; i++)
		json_array_append_new(stack, json__string(origin->stack->pdata[i]));
	json__put(notes, "frames", frames = json_array());
	for_each_element(const struct frame, frame, origin->frames) {
		json_array_append_new(frames, json = json_object());
		frame__write(frame, json);
	}
}

struct origin *origin__read(const json_t *notes)
{
	struct frame frame = frame__read(json__at(notes, "origin"));
	bool replayed = json__is_text(notes, "origin.how", "replay");
	struct origin *origin;

	if (!frame.function)
		return NULL;
	origin = origin__new(replayed ? ORIGIN_SEEN_IN_REPLAY : ORIGIN_SEEN_LIVE, &frame);
	origin->inferred_through = intern(json__text(notes, "origin.inferred_through", NULL));
	origin->built_in_as = intern(json__text(notes, "origin.built_in_as", NULL));
	origin->file = intern(json__text(notes, "origin.file", NULL));
	origin->line_of_test = json__flag(notes, "origin.line_of_test");
	origin->line = (int)json__number(notes, "origin.line", 0);
	for_each_json(item, json__at(notes, "stack"))
		g_ptr_array_add(origin->stack, (gpointer)intern(json_string_value(item) ?: "?"));
	for_each_json(item, json__at(notes, "frames")) {
		frame = frame__read(item);
		g_array_append_val(origin->frames, frame);
	}
	return origin;
}
