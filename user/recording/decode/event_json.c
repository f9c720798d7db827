/* An event as the JSON object that `report --json` prints. docs/json.md lists the keys. */
#include "recording/decode/event.h"

#include "recording/decode/decoder.h"
#include "recording/decode/remarks.h"
#include "util/json.h"

static json_t *fields_json(const struct event *event, enum direction direction)
{
	const struct field *list =
		direction == DIRECTION_IN ? event->verb->args : event->verb->reply;
	json_t *fields = json_object();

	for_each_field(field, list) {
		const struct object *object =
			field->type == FIELD_OBJECT ? event__object_in(event, field) : NULL;
		struct value value;

		if (object)
			json__put(fields, field->name, json_string(object->name));
		else if (direction == DIRECTION_IN ? event__arg(event, field, &value) :
						     event__reply(event, field, &value))
			json__put(fields, field->name, value__json(field, &value));
	}
	return fields;
}

/* All that can be said of a command that the table does not know: its ids and sizes. */
static json_t *unknown_json(const struct raw_call *call, enum direction direction)
{
	json_t *fields = json_object(), *attrs = json_array();
	uint32_t command;

	if (direction == DIRECTION_IN &&
	    (wire__write_command(call, &command) || call->route != ROUTE_IOCTL)) {
		json__put(fields, "command", json_integer(command));
	} else if (direction == DIRECTION_IN) {
		json__put(fields, "object_id", json_integer(call->command >> 16));
		json__put(fields, "method_id", json_integer(call->command & UINT16_MAX));
	}
	for (const struct raw_part *part = call->parts; part < call->parts + call->part_count;
	     part++)
		if (part->direction == direction)
			json_array_append_new(attrs, json_pack("{si sI}", "id", part->id, "size",
							       (json_int_t)part->size));
	json__put(fields, "attrs", attrs);
	return fields;
}

json_t *event__fields_json(const struct event *event, enum direction direction)
{
	if (!event->verb && event->call.route == ROUTE_LIBRARY)
		return json_object();
	return event->verb ? fields_json(event, direction) : unknown_json(&event->call, direction);
}

static const char *route_name(const struct raw_call *call)
{
	static const char *const names[] = {
		[ROUTE_WRITE] = "write",     [ROUTE_IOCTL] = "ioctl",	[ROUTE_CM] = "cm",
		[ROUTE_OPEN] = "open",	     [ROUTE_MMAP] = "mmap",	[ROUTE_CLOSE] = "close",
		[ROUTE_LIBRARY] = "library", [ROUTE_KERNEL] = "kernel",
	};
	uint32_t command;

	if (call->route == ROUTE_IOCTL && wire__write_command(call, &command))
		return "invoke_write";
	return call->route < G_N_ELEMENTS(names) ? names[call->route] : NULL;
}

static void put_verb(json_t *json, const struct event *event)
{
	json__put(json, "verb", json__string(event__verb(event)));
	json__put(json, "args", event__fields_json(event, DIRECTION_IN));
	json__put(json, "reply", event__fields_json(event, DIRECTION_OUT));
}

static void put_sent(json_t *json, const struct event *event)
{
	struct value asked;

	for_each_field(field, event->asked && event->verb ? event->verb->args : NULL) {
		struct value sent = { event__sent(event, field) };
		g_autofree char *key = g_strconcat("sent.", field->name, NULL);

		if (event__arg(event, field, &asked) && asked.number != sent.number)
			json__put(json, key, value__json(field, &sent));
	}
}

static void put_call(json_t *json, const struct event *event)
{
	json_t *origin = json__at(event->notes, "origin"), *stack = json__at(event->notes, "stack");

	json__put(json, "duration_ns", json_integer((json_int_t)event->call.duration_ns));
	json__put(json, "route", json_string(route_name(&event->call)));
	put_verb(json, event);
	put_sent(json, event);
	json__put(json, "errno",
		  event->call.err ? json_string(errno__name(event->call.err)) : json_null());
	json__put(json, "harmless", json_boolean(event->harmless));
	json__put(json, "recovered", json_boolean(event->recovered));
	json__put(json, "injected", json_boolean(event__is_injected(event)));
	json__put(json, "origin", json_incref(origin) ?: json_null());
	json__put(json, "stack", stack ? json_incref(stack) : json_array());
}

static json_t *history_json(const GPtrArray *history)
{
	json_t *calls = json_array();

	for_each_pointer(const struct event, earlier, history) {
		json_t *call = json_pack("{sI ss}", "seq", (json_int_t)earlier->seq, "object",
					 earlier->object->name);

		put_verb(call, earlier);
		json_array_append_new(calls, call);
	}
	return calls;
}

json_t *event__json(const struct event *event)
{
	json_t *json = json_object();
	struct firmware_answer answer;

	json__put(json, "kind", json__string(event__kind_name(event)));
	json__put(json, "host", json__string(event->host->name));
	json__put(json, "seq", json_integer((json_int_t)event->seq));
	json__put(json, "time_ns", json_integer((json_int_t)event->time_ns));
	if (event->pid || event->kind == EVENT_CALL) {
		json__put(json, "pid", json_integer(event->pid));
		json__put(json, "tid", json_integer(event->tid));
	}
	json__put(json, "comm", json__string(event->process->comm));
	json__put(json, "mark", json__string(event->mark));
	json__put(json, "consumer", json__string(event->consumer));
	json__put(json, "background", event->background ? json_true() : NULL);
	json__put(json, "device", json__string(event->device) ?: json_null());
	json__put(json, "object", event->object ? json_string(event->object->name) : json_null());
	if (event->kind == EVENT_CALL)
		put_call(json, event);
	else
		json__put(json, "failed", json_boolean(event__is_failure(event)));
	if (event__is_unfinished(event)) {
		json__put(json, "duration_ns", json_integer((json_int_t)event->call.duration_ns));
		put_verb(json, event);
	}
	if (event->kind == EVENT_CM)
		json__put(json, "recovered", json_boolean(event->recovered));
	if (event->notes)
		json_object_update_missing(json, event->notes);
	if (event__firmware(event, &answer))
		firmware_answer__write(&answer, json);
	if (event->diagnosis)
		diagnosis__write(event->diagnosis, json);
	if (event__is_failure(event)) {
		json__put(json, "process", json_incref(event->process->json));
		if (event->history)
			json__put(json, "history", history_json(event->history));
	}
	return json;
}
