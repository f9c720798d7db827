/*
 * Writes made-up recordings for tests and benchmarks, with no RDMA and no BPF. Each line of the
 * standard input is a JSON object; tests/synthetic.py writes them.
 *
 *   {"output": PATH}                   starts a recording
 *   {"host" | "process" | "file" | "event": {...}}
 *   {"verb": NAME, "args": {FIELD: TEXT}, "reply": {...}, "errno": NAME, "pid", "tid", "fd",
 * "notes", "duration_ns"}
 *   {"repeat": N, "lines": [...]}
 *   {"wait": NANOSECONDS}
 *   {"flight": BYTES}                  bounds the recording from here on
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "model/consumer.h"
#include "recording/flight/flight.h"
#include "recording/trace/writer.h"
#include "util/error.h"
#include "util/json.h"
#include "verbs/wire.h"

#define MOST_PARTS 16
#define PART_SIZE 512

struct line {
	uint64_t duration_ns; /* 0 for a random one */
	struct record record;
	struct raw_part parts[MOST_PARTS];
	uint8_t bytes[MOST_PARTS][PART_SIZE];
};

struct output {
	char *path;
	struct trace_writer *writer;
	struct flight *flight;
	GRand *random;
	uint64_t seq;
	uint64_t time_ns;
};

static void need(int err)
{
	if (err) {
		fprintf(stderr, "generate: %s\n", error__text());
		exit(1);
	}
}

static size_t find_part(struct line *line, uint16_t id, enum direction direction)
{
	struct raw_call *call = &line->record.call;
	const struct raw_part *part = wire__part(call, id, direction);
	size_t index = part ? (size_t)(part - line->parts) : call->part_count++;

	if (!part)
		line->parts[index] = (struct raw_part){ id, direction, 0, 0, line->bytes[index] };
	return index;
}

static void put_value(uint8_t *bytes, const struct field *field, size_t size, const char *text)
{
	struct value value = { 0 };

	if (field->type == FIELD_OBJECT)
		value.number = g_ascii_strtoull(text, NULL, 0);
	else
		need(value__parse(field, text, &value));
	if (field->type == FIELD_GID || field->type == FIELD_SOCKADDR)
		memcpy(bytes, value.bytes, MIN(size, sizeof(value.bytes)));
	else
		memcpy(bytes, &value.number, MIN(size, sizeof(value.number)));
}

static void put_fields(struct line *line, const struct verb *verb, enum form form,
		       enum direction direction, json_t *given)
{
	const struct field *list = direction == DIRECTION_IN ? verb->args : verb->reply, *named;
	const char *name;
	json_t *text;

	json_object_foreach(given, name, text)
		need(fields__parse(verb, list, name, &named));
	for_each_field(field, list) {
		const struct place *place = &field->at[form];
		size_t index;

		if (!place->size)
			continue;
		index = find_part(line, place->part, direction);
		line->parts[index].kept =
			MAX(line->parts[index].kept, (uint32_t)place->offset + place->size);
		line->parts[index].size = line->parts[index].kept;
		text = json_object_get(given, field->name);
		if (text)
			put_value(line->bytes[index] + place->offset, field, place->size,
				  json_string_value(text));
	}
}

static void read_call(struct line *line, const json_t *json)
{
	struct raw_call *call = &line->record.call;
	const struct verb *verb;
	enum form form = FORM_PLAIN;

	need(verb__parse(json__text(json, "verb", ""), &verb));
	while (form < FORM_METHOD && !verb->forms[form].route)
		form++;
	line->record.type = RECORD_CALL;
	line->record.json = json__at(json, "notes");
	line->duration_ns = (uint64_t)json__number(json, "duration_ns", 0);
	call->route = verb->forms[form].route;
	call->command = verb->forms[form].command;
	if (json__at(json, "notes.consumer")) {
		call->route = ROUTE_KERNEL;
		call->command = consumer_entry__of_verb(verb->name);
		wire__identify(call, &form);
	}
	call->pid = (uint32_t)json__number(json, "pid", 0);
	call->tid = (uint32_t)json__number(json, "tid", call->pid);
	call->file = (uint32_t)json__number(json, "fd", 0);
	call->parts = line->parts;
	put_fields(line, verb, form, DIRECTION_IN, json__at(json, "args"));
	if (json__text(json, "errno", NULL))
		need(errno__parse(json__text(json, "errno", NULL), &call->err));
	else
		put_fields(line, verb, form, DIRECTION_OUT, json__at(json, "reply"));
}

static void read_line(struct line *line, const json_t *json)
{
	static const char *const keys[] = { [RECORD_HOST] = "host",
					    [RECORD_PROCESS] = "process",
					    [RECORD_FILE] = "file",
					    [RECORD_EVENT] = "event" };

	for (enum record_type type = RECORD_HOST; type <= RECORD_EVENT; type++) {
		if (keys[type] && json__at(json, keys[type])) {
			line->record =
				(struct record){ .type = type, .json = json__at(json, keys[type]) };
			return;
		}
	}
	read_call(line, json);
}

static void write_line(struct output *output, struct line *line)
{
	struct record *record = &line->record;

	if (record->type == RECORD_CALL || record->type == RECORD_EVENT) {
		record->seq = ++output->seq;
		record->call.duration_ns =
			line->duration_ns ?:
					    (uint64_t)g_rand_int_range(output->random, 5000, 90000);
	}
	record->time_ns = output->time_ns;
	output->time_ns +=
		record->call.duration_ns + (uint64_t)g_rand_int_range(output->random, 0, 9000);
	trace_writer__add(output->writer, record);
	if (output->flight)
		flight__keep_bound(output->flight, &output->writer);
}

static void write_lines(struct output *output, const json_t *list, int64_t times)
{
	g_autofree struct line *lines = g_new0(struct line, json_array_size(list));

	for (size_t i = 0; i < json_array_size(list); i++)
		read_line(&lines[i], json_array_get(list, i));
	while (times-- > 0)
		for (size_t i = 0; i < json_array_size(list); i++)
			write_line(output, &lines[i]);
}

static void finish(struct output *output)
{
	need(trace_writer__close(output->writer));
	flight__free(output->flight);
	g_free(output->path);
	*output = (struct output){ .random = output->random };
}

static void obey(struct output *output, json_t *json)
{
	json_auto_t *single = json_pack("[O]", json);

	if (json__at(json, "output")) {
		finish(output);
		output->path = g_strdup(json__text(json, "output", ""));
		need(trace_writer__create(&output->writer, output->path));
	} else if (!output->writer) {
		need(fail(-1, "the first line must name the output"));
	} else if (json__at(json, "wait")) {
		output->time_ns += (uint64_t)json__number(json, "wait", 0);
	} else if (json__at(json, "flight")) {
		need(flight__new(&output->flight, output->path,
				 (uint64_t)json__number(json, "flight", 0)));
	} else {
		write_lines(output, json__at(json, "repeat") ? json__at(json, "lines") : single,
			    json__number(json, "repeat", 1));
	}
}

int main(void)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct output output = { .random = random };
	g_autofree char *text = NULL;
	size_t capacity = 0;

	while (getline(&text, &capacity, stdin) > 0) {
		json_error_t error;
		json_auto_t *json = json_loads(text, 0, &error);

		need(json ? 0 : fail(-1, "%s", error.text));
		obey(&output, json);
	}
	finish(&output);
	return 0;
}
