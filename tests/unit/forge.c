/* Makes recordings from lines of text, by writing fields where the table of verbs says they lie. */
#include "forge.h"

#include <stdlib.h>
#include <string.h>

#include "recording/decode/decoder.h"
#include "recording/trace/writer.h"
#include "util/error.h"
#include "util/scratch.h"

#define PART_BYTES 512

struct forged {
	struct raw_call call;
	struct raw_part parts[RAW_MAX_PARTS];
	uint8_t bytes[RAW_MAX_PARTS][PART_BYTES];
};

static void must(int err)
{
	if (err < 0)
		g_error("%s", error__text());
}

static uint8_t *reserve(struct forged *forged, const struct place *place, enum direction direction)
{
	struct raw_part *part =
		(struct raw_part *)wire__part(&forged->call, place->part, direction);

	if (!part) {
		part = &forged->parts[forged->call.part_count];
		*part = (struct raw_part){ .id = place->part,
					   .direction = direction,
					   .data = forged->bytes[forged->call.part_count++] };
	}
	part->size = part->kept = MAX(part->kept, (uint32_t)place->offset + place->size);
	return (uint8_t *)part->data + place->offset;
}

static void put(struct forged *forged, const struct verb *verb, enum form form,
		enum direction direction, const char *word)
{
	g_auto(GStrv) halves = g_strsplit(word, "=", 2);
	const struct field *field;
	struct value value = { 0 };

	must(fields__parse(verb, direction == DIRECTION_IN ? verb->args : verb->reply, halves[0],
			   &field));
	if (field->type == FIELD_OBJECT)
		value.number = strtoull(halves[1], NULL, 0);
	else
		must(value__parse(field, halves[1], &value));
	if (field->type == FIELD_GID || field->type == FIELD_SOCKADDR)
		memcpy(reserve(forged, &field->at[form], direction), value.bytes,
		       MIN(field->at[form].size, VALUE_BYTES));
	else
		memcpy(reserve(forged, &field->at[form], direction), &value.number,
		       field->at[form].size);
}

static unsigned setting(char **words, const char *prefix, unsigned absent)
{
	for (; *words; words++)
		if (g_str_has_prefix(*words, prefix))
			return (unsigned)strtoul(*words + strlen(prefix), NULL, 0);
	return absent;
}

static void forge_call(struct forged *forged, char **words)
{
	enum direction direction = DIRECTION_IN;
	const struct verb *verb;
	enum form form = 0;

	must(verb__parse(words[0], &verb));
	while (!verb->forms[form].route)
		form++;
	form = setting(words, "@form=", form);
	forged->call = (struct raw_call){ .route = verb->forms[form].route,
					  .command = verb->forms[form].command,
					  .pid = 1,
					  .tid = setting(words, "@tid=", 1),
					  .file = setting(words, "@file=", 1),
					  .parts = forged->parts };
	/* A command's struct is there in whole, also where the line leaves it zero. */
	for_each_field(field, form == FORM_METHOD ? NULL : verb->args)
		if (field->at[form].size)
			reserve(forged, &field->at[form], DIRECTION_IN);
	for (char **word = words + 1; *word; word++) {
		if (g_str_equal(*word, "=>"))
			direction = DIRECTION_OUT;
		else if (**word == 'E')
			must(errno__parse(*word, &forged->call.err));
		else if (**word && **word != '@')
			put(forged, verb, form, direction, *word);
	}
}

/* Its verb and arguments are in its notes. */
static void forge_refusal(struct forged *forged, const char *error)
{
	forged->call = (struct raw_call){ .route = ROUTE_LIBRARY, .pid = 1, .tid = 1, .file = 1 };
	must(errno__parse(error, &forged->call.err));
}

static void write_line(struct trace_writer *writer, const char *line, uint64_t *seq)
{
	g_autofree struct forged *forged = g_new0(struct forged, 1);
	g_autofree char *head = g_strndup(line, strcspn(line, "{"));
	g_auto(GStrv) words = g_strsplit(head, " ", -1);
	json_auto_t *json = json_loads(line + strlen(head), 0, NULL);
	struct record record = { .type = RECORD_CALL, .json = json };

	if (line[strlen(head)] && !json)
		g_error("bad JSON in: %s", line);
	if (g_str_equal(words[0], "host"))
		record.type = RECORD_HOST;
	else if (g_str_equal(words[0], "process"))
		record.type = RECORD_PROCESS;
	else if (g_str_equal(words[0], "event"))
		record.type = RECORD_EVENT;
	else if (g_str_equal(words[0], "library"))
		forge_refusal(forged, words[1]);
	else
		forge_call(forged, words);
	record.call = forged->call;
	record.seq = record.type >= RECORD_CALL ? ++*seq : 0;
	trace_writer__add(writer, &record);
}

static struct decoder *decoder;

const struct decoder *forge__decoder(void)
{
	return decoder;
}

void forge__write(const char *path, const char *const *lines)
{
	json_auto_t *file = json_pack("{si ss}", "file", 1, "device", "dev0");
	struct trace_writer *writer;
	uint64_t seq = 0;

	must(trace_writer__create(&writer, path));
	trace_writer__add(writer, &(struct record){ .type = RECORD_FILE, .json = file });
	for (; *lines; lines++)
		write_line(writer, *lines, &seq);
	must(trace_writer__close(writer));
}

GPtrArray *forge__decode(const char *const *lines)
{
	scratch_auto *directory = scratch__new();
	g_autofree char *path = g_build_filename(directory, "forged.data", NULL);
	GPtrArray *events = events__new();
	struct event *event;

	forge__write(path, lines);
	decoder__clear(&decoder);
	must(decoder__open(&decoder, path));
	while (decoder__next(decoder, &event) > 0)
		g_ptr_array_add(events, event);

	return events;
}
