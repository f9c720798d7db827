/*
 * Takes the input as edits to the records of the sample recording, so that requests and facts are
 * wrong in ways that get past the reader, and runs everything that reads a recording on the result.
 */
#include <stdio.h>

#include "diagnosis/diff/diff.h"
#include "recording.h"
#include "recording/trace/reader.h"
#include "recording/trace/record_layout.h"
#include "render/diff.h"
#include "render/markdown.h"
#include "render/report.h"
#include "reproduction/extract/extract.h"
#include "verbs/verb.h"

#define SAMPLE "tests/samples/version1.data"
#define MOST_EDITS 48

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

/* A record that owns what it points to. */
struct copy {
	struct record record;
	struct raw_part *parts;
};

static void copy_record(struct copy *copy, const struct record *record)
{
	copy->record = *record;
	copy->record.json = json_deep_copy(record->json);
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

static GArray *read_sample(void)
{
	GArray *copies = g_array_new(FALSE, FALSE, sizeof(struct copy));
	struct trace_reader *reader;
	struct record record;
	struct copy copy;

	if (trace_reader__open(&reader, SAMPLE))
		abort();
	g_array_set_clear_func(copies, clear_copy);
	while (trace_reader__next(reader, &record) > 0) {
		copy_record(&copy, &record);
		g_array_append_val(copies, copy);
	}
	trace_reader__close(reader);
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

	call->route = 1 + edit->place % ROUTE_LIBRARY;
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

		entry.size = image__build((uint8_t *)image,
					  record->type == RECORD_CALL ? &record->call : NULL,
					  record->json);
		if (entry.size)
			packer__add(packer, &entry, 0);
	}
	recording__add_chunk(file, CHUNK_RECORDS, packer__take(packer));
	recording__add_chunk(file, CHUNK_END, packer__take(packer));
	packer__free(packer);
	return recording__store(file->data, file->len);
}

static void render(FILE *out, const char *path, unsigned choice)
{
	summary_autoptr *summary = NULL;

	if (summary__read(&summary, (const char *[]){ path, choice & 4 ? SAMPLE : NULL, NULL }))
		abort();
	if (choice % 4 == 0)
		report__print_text(out, summary, REPORT_ALL);
	else if (choice % 4 == 1)
		report__print_json(out, summary, REPORT_ALL);
	else if (choice % 4 == 2)
		report__print_perfetto(out, summary, REPORT_FAILURES);
	else
		markdown__print(out, summary, choice & 8);
}

static void extract(const char *path, const struct extract_options *options)
{
	scenario_autofree struct scenario *scenario = NULL;
	g_autoptr(GString) text = g_string_new(NULL);

	if (!scenario__extract(&scenario, path, options))
		scenario__print(text, scenario);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GArray) copies = read_sample();
	json_auto_t *findings = NULL;
	struct edit edit = { 0 };
	FILE *out = fopen("/dev/null", "we");
	const char *path;

	for (size_t at = 0; at + sizeof(edit) <= MIN(size, MOST_EDITS * sizeof(edit));
	     at += sizeof(edit)) {
		memcpy(&edit, data + at, sizeof(edit));
		apply(copies, &edit);
	}
	path = store(copies);
	/* The last edit also chooses the reader. */
	if (edit.operation < 160)
		render(out, path, edit.operation / OPERATIONS);
	else if (edit.operation < 224)
		extract(path, &(struct extract_options){ .seq = edit.place % copies->len,
							 .whole = edit.value % 2 });
	else if (!diff__recordings(SAMPLE, path, &findings))
		diff__print(out, findings, true);
	fclose(out);
	return 0;
}
