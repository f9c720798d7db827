/*
 * Takes the input as edits to the records of one process of the sample recording, so that requests
 * and facts are wrong in ways that get past the reader. Each result is decoded from memory and
 * printed. One in FILE_SHARE is also saved, and read by a report, an extraction or a diff.
 */
#include <errno.h>
#include <stdio.h>

#include "diagnosis/diff/diff.h"
#include "recording.h"
#include "recording/decode/decoder.h"
#include "recording/trace/reader.h"
#include "recording/trace/record_layout.h"
#include "render/diff.h"
#include "render/diff_tree.h"
#include "render/line.h"
#include "render/markdown.h"
#include "render/report.h"
#include "reproduction/extract/extract.h"
#include "util/json.h"
#include "verbs/verb.h"

#define SAMPLE "tests/samples/version1.data"
#define MOST_EDITS 24
#define FILE_SHARE 8

struct edit {
	uint8_t operation;
	uint8_t value;
	uint16_t record;
	uint16_t place;
};

enum operation {
	SET_BYTE,
	SET_ERRNO,
	SET_VERB,
	SET_FILE,
	CUT_PART,
	SET_MEMBER,
	REPEAT_OTHER,
	DROP,
	OPERATIONS,
};

/* A record that owns what it points to. The host's facts are large, and shared until edited. */
struct copy {
	struct record record;
	struct raw_part *parts;
};

struct stream {
	struct record_source source;
	const GArray *copies;
	unsigned polls, sent;
};

static GArray *sample; /* of struct copy */
static GArray *starts; /* the index in @sample of each process's first record, and its length */
static FILE *sink;

static void copy_record(struct copy *copy, const struct record *record)
{
	copy->record = *record;
	copy->record.json = record->type == RECORD_HOST ? json_incref(record->json) :
							  json_deep_copy(record->json);
	copy->parts = g_memdup2(record->call.parts, record->call.part_count * sizeof(*copy->parts));
	copy->record.call.parts = copy->parts;
	for (size_t i = 0; i < record->call.part_count; i++)
		copy->parts[i].data = g_memdup2(copy->parts[i].data, copy->parts[i].kept);
}

static void clear_copy(void *data)
{
	struct copy *copy = data;

	for (size_t i = 0; i < copy->record.call.part_count; i++)
		g_free((void *)copy->parts[i].data);
	g_free(copy->parts);
	json_decref(copy->record.json);
}

static void append_copy(GArray *copies, const struct record *record)
{
	g_array_set_size(copies, copies->len + 1);
	copy_record(&g_array_index(copies, struct copy, copies->len - 1), record);
}

static void read_sample(void)
{
	struct trace_reader *reader;
	struct record record;
	int64_t last_pid = 0;

	sample = g_array_new(FALSE, FALSE, sizeof(struct copy));
	starts = g_array_new(FALSE, FALSE, sizeof(guint));
	sink = fopen("/dev/null", "we");
	if (trace_reader__open(&reader, SAMPLE))
		abort();
	while (trace_reader__next(reader, &record) > 0) {
		if (record.type == RECORD_PROCESS &&
		    json__number(record.json, "pid", 0) > last_pid) {
			last_pid = json__number(record.json, "pid", 0);
			g_array_append_val(starts, sample->len);
		}
		append_copy(sample, &record);
	}
	g_array_append_val(starts, sample->len);
	trace_reader__close(reader);
}

static GArray *copy_process(unsigned choice)
{
	const guint *start = &g_array_index(starts, guint, choice % (starts->len - 1));
	GArray *copies = g_array_new(FALSE, FALSE, sizeof(struct copy));

	g_array_set_clear_func(copies, clear_copy);
	for (guint i = 0; i < start[1]; i++) {
		const struct record *record = &g_array_index(sample, struct copy, i).record;

		if (i >= start[0] || record->type == RECORD_HOST)
			append_copy(copies, record);
	}
	return copies;
}

static json_t *odd_value(uint8_t choice)
{
	static const char *const values[] = {
		"null",
		"true",
		"-1",
		"0",
		"1.5",
		"4294967296",
		"9223372036854775807",
		"-9223372036854775808",
		"\"\"",
		"\"%n%s\\u001b[2J\\n\"",
		"\"/\"",
		"\"::/999\"",
		"[]",
		"[null]",
		"[[]]",
		"[{}]",
		"{}",
		"{\"\":{}}",
	};

	if (choice >= 4 * G_N_ELEMENTS(values))
		return json_integer(choice - 4 * (int)G_N_ELEMENTS(values));
	return json_loads(values[choice % G_N_ELEMENTS(values)], JSON_DECODE_ANY, NULL);
}

/* Replaces the member that comes after *@skip others, depth first. */
static bool replace_member(json_t *json, unsigned *skip, uint8_t choice)
{
	const char *key;
	json_t *member;
	size_t i;

	json_object_foreach(json, key, member)
		if (!(*skip)-- ? !json_object_set_new(json, key, odd_value(choice)) :
				 replace_member(member, skip, choice))
			return true;
	json_array_foreach(json, i, member)
		if (!(*skip)-- ? !json_array_set_new(json, i, odd_value(choice)) :
				 replace_member(member, skip, choice))
			return true;
	return false;
}

static void set_verb(struct raw_call *call, const struct edit *edit)
{
	unsigned skip = edit->value;

	call->route = 1 + edit->place % ROUTE_KERNEL;
	for_each_verb(verb) {
		const struct encoding *form = &verb->forms[edit->place % FORM_COUNT];

		if (form->route && !skip--) {
			call->route = form->route;
			call->command = form->command;
		}
	}
}

static void apply(GArray *copies, const struct edit *edit)
{
	struct copy *copy = &g_array_index(copies, struct copy, edit->record % copies->len), other;
	struct raw_call *call = &copy->record.call;
	struct raw_part *part =
		call->part_count ? &copy->parts[(edit->place >> 10) % call->part_count] : NULL;
	unsigned skip = edit->place % (copy->record.type == RECORD_HOST ? 256 : 64);

	switch (edit->operation % OPERATIONS) {
	case SET_BYTE:
		if (part && part->kept)
			((uint8_t *)part->data)[edit->place % 1024 % part->kept] = edit->value;
		break;
	case SET_ERRNO:
		call->err = edit->value;
		break;
	case SET_VERB:
		set_verb(call, edit);
		break;
	case SET_FILE:
		call->file = edit->value % 16;
		break;
	case CUT_PART:
		if (part)
			part->kept = MIN(part->kept, edit->value);
		break;
	case SET_MEMBER:
		if (copy->record.json && copy->record.json->refcount > 1) {
			json_decref(copy->record.json);
			copy->record.json = json_deep_copy(copy->record.json);
		}
		while (copy->record.json &&
		       !replace_member(copy->record.json, &skip, edit->value) &&
		       json_object_size(copy->record.json))
			continue;
		break;
	case REPEAT_OTHER:
		copy_record(&other,
			    &g_array_index(copies, struct copy, edit->place % copies->len).record);
		if (edit->value % 2)
			other.record.seq = copy->record.seq;
		clear_copy(copy);
		*copy = other;
		break;
	default:
		copy->record.type = 0;
	}
}

static const char *store(const GArray *copies)
{
	static uint64_t image[RECORD_LAYOUT_MAX_SIZE / 8];
	g_autoptr(GByteArray) file = recording__begin();
	struct packer *packer = packer__new();

	for (guint i = 0; i < copies->len; i++) {
		const struct record *record = &g_array_index(copies, struct copy, i).record;
		struct entry entry = { record->type,	 record->seq,
				       record->time_ns,	 record->call.duration_ns,
				       (uint8_t *)image, 0 };

		entry.size = record_layout__build(
			(uint8_t *)image, record->type == RECORD_CALL ? &record->call : NULL,
			record->json);
		if (entry.size)
			packer__add(packer, &entry, 0);
	}
	recording__add_chunk(file, CHUNK_RECORDS, packer__take(packer));
	recording__add_chunk(file, CHUNK_END, packer__take(packer));
	packer__free(packer);
	return recording__store(file->data, file->len);
}

/* As a live stream does, it sometimes has nothing yet. */
static int next_copy(struct record_source *source, struct record *record)
{
	struct stream *stream = (struct stream *)source;

	if (++stream->polls % 7 == 0)
		return -EAGAIN;
	while (stream->sent < stream->copies->len) {
		*record = g_array_index(stream->copies, struct copy, stream->sent++).record;
		if (record->type)
			return 1;
	}
	return 0;
}

static void close_stream(struct record_source *source G_GNUC_UNUSED)
{
}

/* fuzz_request.c prints any single call, so here only the failures are printed. */
static void decode(const GArray *copies)
{
	struct stream stream = { { "stream", next_copy, close_stream }, copies };
	decoder_autoptr *decoder = decoder__new(&stream.source);
	text_writer_auto writer = text_writer__for(NULL);
	struct event *event;

	for (int status; (status = decoder__next(decoder, &event));) {
		if (status < 0 && status != -EAGAIN)
			abort();
		if (status > 0 && event->failed) {
			line__add_event(&writer, event);
			json_decref(event__json(event));
		}
		event__unref(event);
	}
}

static void render(FILE *out, const char *path, unsigned choice)
{
	summary_autoptr *summary = NULL;

	if (summary__read(&summary, (const char *[]){ path, choice & 4 ? path : NULL, NULL }))
		abort();
	if (choice % 4 == 0)
		report__print_text(out, summary, REPORT_ALL);
	else if (choice % 4 == 1)
		report__print_json(out, summary, REPORT_ALL);
	else if (choice % 4 == 2)
		report__print_perfetto(out, summary, REPORT_FAILURES);
	else
		markdown__print(out, summary, NULL, choice & 8);
}

static void extract(const char *path, const struct extract_options *options)
{
	scenario_autofree struct scenario *scenario = NULL;
	g_autoptr(GString) text = g_string_new(NULL);

	if (!scenario__extract(&scenario, path, options))
		scenario__print(text, scenario);
}

/* The last edit also chooses the command. */
static void read_as_file(const GArray *copies, const struct edit *edit)
{
	const char *path = store(copies);
	const struct copy *chosen = &g_array_index(copies, struct copy, edit->place % copies->len);
	g_autoptr(GPtrArray) differences = NULL;
	tree_diff_auto *trees = NULL;

	if (edit->operation < 160)
		render(sink, path, edit->operation / OPERATIONS);
	else if (edit->operation < 240)
		extract(path, &(struct extract_options){ .seq = chosen->record.seq,
							 .whole = edit->value % 2 });
	else if (!diff__recordings(SAMPLE, path, &differences, &trees))
		diff__print(sink, differences, true);
	if (trees)
		tree_diff__print(sink, trees);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) copies = NULL;
	struct edit edit = { 0 };
	unsigned sum = 0;

	if (!size || size > 1 + MOST_EDITS * sizeof(edit))
		return -1;
	if (!sample)
		read_sample();
	copies = copy_process(data[0]);
	for (size_t at = 1; at + sizeof(edit) <= size; at += sizeof(edit)) {
		memcpy(&edit, data + at, sizeof(edit));
		apply(copies, &edit);
		sum += edit.value + edit.record + edit.place;
	}
	if (sum % FILE_SHARE == 0)
		read_as_file(copies, &edit);
	decode(copies);
	return 0;
}
