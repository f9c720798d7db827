/* What is written to a recording comes back, and damage costs only what it touched. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <zlib.h>

#include "recording/trace/chunk.h"
#include "recording/trace/entry.h"
#include "recording/trace/reader.h"
#include "recording/trace/record_layout.h"
#include "recording/trace/writer.h"
#include "scratch.h"
#include "util/json.h"

#define PATH "test.data"
#define MOST_PARTS 4
#define LONGEST_PART 90

struct sample {
	struct record record;
	struct raw_part parts[MOST_PARTS];
	uint8_t data[MOST_PARTS][LONGEST_PART];
};

struct tally {
	uint64_t intact;
	uint64_t lost;
	unsigned losses;
};

static uint32_t draw(uint64_t *seed, uint32_t bound)
{
	*seed = *seed * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(*seed >> 33) % bound;
}

/* A record that depends on @seq alone: one of a few shapes, with some bytes changed. */
static void make_sample(struct sample *sample, uint64_t seq)
{
	uint64_t seed = seq * 0x9e3779b97f4a7c15u, shape = draw(&seed, 12);
	struct record *record = &sample->record;
	struct raw_call *call = &record->call;

	*record = (struct record){ .type = RECORD_EVENT, .seq = seq };
	record->time_ns = seq * 1000 + draw(&seed, 5000);
	if (!shape || !draw(&seed, 20))
		record->json = json_pack("{ss si}", "kind", "finding", "n", draw(&seed, 100000));
	if (!shape)
		return;
	record->type = RECORD_CALL;
	*call = (struct raw_call){ .route = 1 + shape % ROUTE_LIBRARY, .command = (uint32_t)shape };
	call->tid = draw(&seed, 3);
	call->err = draw(&seed, 9) ? 0 : EINVAL;
	call->duration_ns = draw(&seed, 1 << 20);
	call->part_count = draw(&shape, MOST_PARTS + 1);
	call->parts = sample->parts;
	for (size_t i = 0; i < call->part_count; i++) {
		uint32_t kept = draw(&shape, LONGEST_PART);

		sample->parts[i] = (struct raw_part){ i, i % 2, kept + 1, kept, sample->data[i] };
		for (size_t j = 0; j < kept; j++)
			sample->data[i][j] = (uint8_t)draw(draw(&seed, 30) ? &shape : &seed, 256);
	}
}

static int write_samples(const char *path, uint64_t count)
{
	struct trace_writer *writer;
	struct sample sample;

	assert_int_equal(trace_writer__create(&writer, path), 0);
	for (uint64_t seq = 1; seq <= count; seq++) {
		make_sample(&sample, seq);
		trace_writer__add(writer, &sample.record);
		json_decref(sample.record.json);
	}
	return trace_writer__close(writer);
}

static void assert_same_call(const struct raw_call *a, const struct raw_call *b)
{
	assert_true(a->route == b->route && a->command == b->command && a->tid == b->tid &&
		    a->err == b->err && a->duration_ns == b->duration_ns);
	assert_int_equal(a->part_count, b->part_count);
	for (size_t i = 0; i < a->part_count; i++) {
		const struct raw_part *x = &a->parts[i], *y = &b->parts[i];

		assert_true(x->id == y->id && x->direction == y->direction && x->size == y->size &&
			    x->kept == y->kept);
		assert_memory_equal(x->data, y->data, x->kept);
	}
}

/* Whatever happened to the file, every record that comes back must be exactly as written. */
static struct tally read_samples(const char *path)
{
	struct trace_reader *reader;
	struct tally tally = { 0 };
	struct sample sample;
	struct record record;

	assert_int_equal(trace_reader__open(&reader, path), 0);
	while (trace_reader__next(reader, &record) > 0) {
		if (!strcmp(json__text(record.json, "kind", ""), "lost")) {
			tally.lost += (uint64_t)json__number(record.json, "count", 0);
			tally.losses++;
			continue;
		}
		assert_int_equal(record.seq, ++tally.intact + tally.lost);
		make_sample(&sample, record.seq);
		assert_int_equal(record.type, sample.record.type);
		assert_int_equal(record.time_ns, sample.record.time_ns);
		assert_same_call(&record.call, &sample.record.call);
		assert_true(record.json == sample.record.json ||
			    json_equal(record.json, sample.record.json));
		json_decref(sample.record.json);
	}
	trace_reader__close(reader);
	return tally;
}

static GByteArray *load(void)
{
	char *data;
	gsize size;

	assert_true(g_file_get_contents(PATH, &data, &size, NULL));
	return g_byte_array_new_take((guint8 *)data, size);
}

static void store(const void *data, size_t size)
{
	unlink(PATH);
	assert_true(g_file_set_contents_full(PATH, data, (gssize)size, 0, 0600, NULL));
}

static void records_come_back(UNUSED_STATE)
{
	for (uint64_t count = 0; count < 30000; count = count * 9 + 1) {
		assert_int_equal(write_samples(PATH, count), 0);
		assert_int_equal(read_samples(PATH).intact, count);
	}
	assert_string_equal(notices->str, "");
}

static void a_cut_keeps_what_came_before(UNUSED_STATE)
{
	g_autoptr(GByteArray) file = NULL;
	uint64_t before = 0;

	write_samples(PATH, 300);
	file = load();
	for (guint size = sizeof(struct file_header); size < file->len; size += 61) {
		struct tally tally;

		store(file->data, size);
		tally = read_samples(PATH);
		assert_int_equal(tally.losses, 1);
		assert_in_range(tally.intact, before, before + 15);
		before = tally.intact;
	}
	assert_in_range(before, 290, 300);
	assert_contains(notices->str, "cut short");
}

static void damage_is_skipped_and_counted(UNUSED_STATE)
{
	g_autoptr(GByteArray) whole = NULL;
	uint64_t seed = 1;

	write_samples(PATH, 1000);
	whole = load();
	for (int round = 0; round < 90; round++) {
		g_autoptr(GByteArray) file = g_byte_array_new();
		guint at = 16 + draw(&seed, whole->len - 300), length = 1 + draw(&seed, 100);
		struct tally tally;

		g_byte_array_append(file, whole->data, at);
		if (round % 3 == 0)
			g_byte_array_append(file, &(uint8_t){ whole->data[at++] ^ 0x10 }, 1);
		else if (round % 3 == 1)
			g_byte_array_append(file, whole->data, MIN(length, 40));
		else
			at += length;
		g_byte_array_append(file, whole->data + at, whole->len - at);
		store(file->data, file->len);

		tally = read_samples(PATH);
		assert_int_equal(tally.losses, 1);
		assert_int_equal(tally.intact + tally.lost, 1000);
		assert_in_range(tally.lost, 0, 400);
	}
}

static void a_file_is_warned_of_once(UNUSED_STATE)
{
	write_samples("once.data", 100);
	assert_int_equal(truncate("once.data", 1000), 0);
	read_samples("once.data");
	assert_contains(notices->str, "once.data is cut short");
	g_string_truncate(notices, 0);
	read_samples("once.data");
	assert_string_equal(notices->str, "");
}

static void assert_refused(const char *path, int err, const char *words)
{
	struct trace_reader *reader;

	assert_int_equal(trace_reader__open(&reader, path), err);
	assert_contains(error__text(), words);
}

static void other_files_are_refused(UNUSED_STATE)
{
	struct file_header header = current_file_header;

	header.version = GUINT32_TO_LE(2);
	store(&header, sizeof(header));
	assert_true(trace__is_recording(PATH));
	assert_refused(PATH, -EPROTONOSUPPORT, "format version 2");
	store("pd1 = alloc_pd\n", 15);
	assert_false(trace__is_recording(PATH));
	assert_refused(PATH, -EINVAL, "not a verbtrace recording");
	store("", 0);
	assert_refused(PATH, -ENODATA, "is empty");
	assert_refused("/dev/null", -ENOTSUP, "neither a file nor a pipe");
	assert_refused(".", -EISDIR, "cannot read");
}

static void append_chunk(GByteArray *file, uint32_t kind, struct packed packed)
{
	g_autoptr(GByteArray) chunk = g_byte_array_new();

	chunk__seal(chunk,
		    (struct chunk_header){ .kind = kind,
					   .entries_size = packed.size,
					   .expanded_size = packed.expanded_size },
		    packed.bytes, Z_BEST_COMPRESSION);
	g_byte_array_append(file, chunk->data, chunk->len);
}

static GByteArray *new_file(void)
{
	return g_byte_array_append(g_byte_array_new(), (const guint8 *)&current_file_header,
				   sizeof(current_file_header));
}

static void a_bomb_is_refused_unopened(UNUSED_STATE)
{
	g_autoptr(GByteArray) file = new_file();
	g_autofree uint8_t *zeros = g_malloc0(CHUNK_MAX_EXPANDED + 1);

	append_chunk(file, CHUNK_RECORDS,
		     (struct packed){ zeros, CHUNK_MAX_EXPANDED + 1, CHUNK_MAX_EXPANDED + 1, 1 });
	store(file->data, file->len);
	assert_refused(PATH, -EFBIG, "over the limit of 16 MiB");
}

static void later_additions_are_passed_over(UNUSED_STATE)
{
	g_autoptr(GByteArray) file = new_file();
	g_autofree uint8_t *image = g_malloc(RECORD_LAYOUT_MAX_SIZE);
	struct packer *packer = packer__new();
	struct sample sample;
	struct tally tally;

	make_sample(&sample, 1);
	for (uint32_t type = 40; type <= 41; type++) {
		struct record *record = &sample.record;
		struct entry entry = { type == 40 ? type : record->type,
				       1,
				       record->time_ns,
				       record->call.duration_ns,
				       image,
				       record_layout__build(image, &record->call, record->json) };

		packer__add(packer, &entry, 0);
	}
	append_chunk(file, 77, (struct packed){ (const uint8_t *)"new", 3, 3, 1 });
	append_chunk(file, CHUNK_RECORDS, packer__take(packer));
	append_chunk(file, CHUNK_END, packer__take(packer));
	store(file->data, file->len);
	packer__free(packer);
	json_decref(sample.record.json);

	tally = read_samples(PATH);
	assert_true(tally.intact == 1 && !tally.losses);
}

static void annotate(struct trace_writer *writer, uint64_t seq, const char *key, const char *value)
{
	json_t *notes = json_pack("{ss}", key, value);

	trace_writer__annotate(writer, (uint64_t[]){ seq, 2 }, 2, notes);
	json_decref(notes);
}

static void assert_note(const char *path, uint64_t seq, const char *key, const char *value)
{
	struct trace_reader *reader;
	struct record record;

	assert_int_equal(trace_reader__open(&reader, path), 0);
	do
		assert_int_equal(trace_reader__next(reader, &record), 1);
	while (record.seq != seq);
	assert_string_equal(json__text(record.json, key, "none"), value);
	trace_reader__close(reader);
}

static void late_notes_reach_their_calls(UNUSED_STATE)
{
	struct trace_writer *writer;

	write_samples(PATH, 500);
	assert_int_equal(trace_writer__reopen(&writer, PATH), 0);
	annotate(writer, 400, "cause", "first");
	annotate(writer, 7, "cause", "second");
	assert_int_equal(trace_writer__close(writer), 0);
	assert_note(PATH, 400, "cause", "first");
	assert_note(PATH, 2, "cause", "second");
	assert_note(PATH, 3, "cause", "none");

	assert_int_equal(trace_writer__copy(&writer, PATH, PATH), 0);
	annotate(writer, 400, "fix", "third");
	assert_int_equal(trace_writer__close(writer), 0);
	assert_note(PATH, 400, "cause", "first");
	assert_note(PATH, 400, "fix", "third");
	assert_note(PATH, 500, "fix", "none");
	assert_note(PATH ".old", 400, "fix", "none");
	assert_int_equal(trace_writer__copy(&writer, PATH, PATH ".old"), -EEXIST);
	assert_string_equal(notices->str, "");
}

static void notes_that_cannot_be_written_leave_the_file_cut_short(UNUSED_STATE)
{
	struct trace_writer *writer;
	struct rlimit before;
	struct tally tally;
	int err;

	write_samples(PATH, 500);
	assert_int_equal(trace_writer__reopen(&writer, PATH), 0);
	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 1, before.rlim_max });
	annotate(writer, 400, "cause", "first");
	err = trace_writer__close(writer);
	setrlimit(RLIMIT_FSIZE, &before);
	assert_int_equal(err, -EFBIG);
	tally = read_samples(PATH);
	assert_true(tally.intact == 500 && tally.losses == 1);
	assert_contains(notices->str, "cut short");
}

static void a_copy_keeps_the_losses(UNUSED_STATE)
{
	struct trace_writer *writer;
	struct tally source, copy;

	write_samples(PATH, 500);
	assert_int_equal(truncate(PATH, 5000), 0);
	assert_int_equal(trace_writer__reopen(&writer, PATH), -ENODATA);
	assert_int_equal(trace_writer__copy(&writer, "copy", PATH), 0);
	assert_int_equal(trace_writer__close(writer), 0);
	source = read_samples(PATH);
	copy = read_samples("copy");
	assert_true(copy.intact == source.intact && copy.lost == source.lost && copy.losses == 1);
}

static void a_full_disk_is_reported_at_the_end(UNUSED_STATE)
{
	struct rlimit before;
	int err;

	assert_int_equal(write_samples("/dev/full", 100), -ENOSPC);
	assert_contains(error__text(), "100 calls");
	assert_int_equal(write_samples("/dev/null", 100), 0);

	getrlimit(RLIMIT_FSIZE, &before);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 8000, before.rlim_max });
	err = write_samples(PATH, 2000);
	setrlimit(RLIMIT_FSIZE, &before);
	assert_int_equal(err, -EFBIG);
	assert_in_range(read_samples(PATH).intact, 50, 1999);
}

/* Large records that repeat exactly are the best case for compression: they must still be read. */
static void the_writer_stays_within_the_limits(UNUSED_STATE)
{
	struct record record = { .type = RECORD_EVENT }, got;
	struct trace_writer *writer;
	struct trace_reader *reader;

	assert_int_equal(trace_writer__create(&writer, PATH), 0);
	for (record.seq = 1; record.seq <= 21; record.seq++) {
		g_autofree char *text =
			g_strnfill(RECORD_LAYOUT_MAX_SIZE - (record.seq < 21) * 100, 'x');

		record.json = json_pack("{ss}", "kind", text);
		trace_writer__add(writer, &record);
		json_decref(record.json);
	}
	assert_int_equal(trace_writer__close(writer), 0);

	assert_int_equal(trace_reader__open(&reader, PATH), 0);
	for (int i = 1; i <= 21; i++) {
		assert_int_equal(trace_reader__next(reader, &got), 1);
		assert_string_equal(json__text(got.json, "reason", ""), i < 21 ? "" : "oversize");
	}
	assert_int_equal(trace_reader__next(reader, &got), 0);
	trace_reader__close(reader);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		SCRATCH_TEST(records_come_back),
		SCRATCH_TEST(a_cut_keeps_what_came_before),
		SCRATCH_TEST(damage_is_skipped_and_counted),
		SCRATCH_TEST(a_file_is_warned_of_once),
		SCRATCH_TEST(other_files_are_refused),
		SCRATCH_TEST(a_bomb_is_refused_unopened),
		SCRATCH_TEST(later_additions_are_passed_over),
		SCRATCH_TEST(late_notes_reach_their_calls),
		SCRATCH_TEST(notes_that_cannot_be_written_leave_the_file_cut_short),
		SCRATCH_TEST(a_copy_keeps_the_losses),
		SCRATCH_TEST(a_full_disk_is_reported_at_the_end),
		SCRATCH_TEST(the_writer_stays_within_the_limits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
