/* Gathers records into chunks and appends them to a recording. */
#include "recording/trace/writer.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "recording/trace/chunk.h"
#include "recording/trace/entry.h"
#include "recording/trace/reader.h"
#include "recording/trace/record_layout.h"
#include "util/error.h"
#include "util/output.h"

/* Chunks grow with the file, so that a damaged one costs a small recording only a small share. */
#define SMALLEST_CHUNK (2u << 10)
#define LARGEST_CHUNK (128u << 10)
#define CHUNKS_PER_FILE 8

/*
 * Deflating costs more instructions than everything else that the recorder does with a call, and
 * entries this small are mostly times, which hardly shrink.
 */
#define DENSE_ENTRY_SIZE 32
#define DENSE_ENTRY_COUNT 64

struct trace_writer {
	char *path;
	int fd;
	int err;
	char *trouble; /* the message of @err */
	uint64_t end_mark; /* where the end chunk starts, or 0 */
	uint64_t file_size;
	uint64_t events_written;
	uint64_t events_dropped;

	enum chunk_kind kind; /* of the chunk that is being filled */
	uint32_t events;
	uint32_t target_size;
	struct packer *packer;
	GByteArray *sealed;
	uint8_t *image;
};

static struct trace_writer *writer_new(const char *path, int fd)
{
	struct trace_writer *writer = g_new0(struct trace_writer, 1);

	writer->path = g_strdup(path);
	writer->fd = fd;
	writer->kind = CHUNK_RECORDS;
	writer->target_size = SMALLEST_CHUNK;
	writer->packer = packer__new();
	writer->sealed = g_byte_array_new();
	writer->image = g_malloc(RECORD_LAYOUT_MAX_SIZE);
	return writer;
}

void trace_writer__stop(struct trace_writer *writer, int err)
{
	if (writer->err)
		return;
	writer->err = err;
	writer->trouble = g_strdup(error__text());
	if (writer->end_mark && ftruncate(writer->fd, (off_t)writer->end_mark))
		notice("cannot mark %s as cut short: %s", writer->path, strerror(errno));
}

static int first_error(const struct trace_writer *writer)
{
	return writer->err ? fail(writer->err, "%s", writer->trouble) : 0;
}

static void append(struct trace_writer *writer, const void *data, size_t size)
{
	int err = writer->err ? 0 : output__write(writer->fd, data, size);

	if (err)
		trace_writer__stop(writer, fail_errno(err, "cannot write %s", writer->path));
	writer->file_size += size;
	writer->target_size =
		(uint32_t)CLAMP(writer->file_size / CHUNKS_PER_FILE, SMALLEST_CHUNK, LARGEST_CHUNK);
}

static void append_chunk(struct trace_writer *writer, enum chunk_kind kind, struct packed packed)
{
	bool dense =
		packed.count >= DENSE_ENTRY_COUNT && packed.size / packed.count < DENSE_ENTRY_SIZE;
	struct chunk_header header = {
		.kind = kind,
		.events = writer->events,
		.events_before = writer->events_written,
		.entries_size = packed.size,
		.expanded_size = packed.expanded_size,
	};

	if (!writer->err) {
		chunk__seal(writer->sealed, header, packed.bytes,
			    dense ? Z_NO_COMPRESSION : Z_BEST_SPEED);
		append(writer, writer->sealed->data, writer->sealed->len);
	}
	if (writer->err)
		writer->events_dropped += writer->events;
	writer->events_written += writer->events;
	writer->events = 0;
}

void trace_writer__flush(struct trace_writer *writer)
{
	struct packed packed = packer__take(writer->packer);

	if (packed.count)
		append_chunk(writer, writer->kind, packed);
}

uint64_t trace_writer__size(const struct trace_writer *writer)
{
	return writer->file_size;
}

int trace_writer__seal(struct trace_writer *writer)
{
	trace_writer__flush(writer);
	if (!writer->end_mark) {
		uint64_t start = writer->file_size;

		append_chunk(writer, CHUNK_END, (struct packed){ 0 });
		writer->end_mark = start;
	}
	return first_error(writer);
}

int trace_writer__rename(struct trace_writer *writer, const char *path)
{
	int err = first_error(writer) ?: output__rename(writer->path, path);

	if (!err) {
		g_free(writer->path);
		writer->path = g_strdup(path);
	}
	return err;
}

static void add_entry(struct trace_writer *writer, const struct entry *entry, uint64_t similarity)
{
	enum chunk_kind kind = entry->type == ENTRY_NOTES ? CHUNK_NOTES : CHUNK_RECORDS;

	if (kind != writer->kind) {
		trace_writer__flush(writer);
		writer->kind = kind;
	}
	packer__add(writer->packer, entry, similarity);
	writer->events += entry->type == RECORD_CALL || entry->type == RECORD_EVENT;
	if (packer__is_full(writer->packer, writer->target_size))
		trace_writer__flush(writer);
}

/* Puts a loss in the place of a record that is over the format's limits. */
static void add_stand_in(struct trace_writer *writer, struct entry *entry)
{
	json_t *lost = json_pack("{ss si ss ss}", "kind", "lost", "count", 1, "reason", "oversize",
				 "text", "a record was too large to store");

	entry->type = RECORD_EVENT;
	entry->size = record_layout__build(writer->image, NULL, lost);
	add_entry(writer, entry, 0);
	json_decref(lost);
}

/* Kept apart, so that a call whose image is ready does not pay for its stack frame. */
G_GNUC_NO_INLINE static void build_and_add(struct trace_writer *writer, const struct record *record)
{
	const struct raw_call *call = record->type == RECORD_CALL ? &record->call : NULL;
	struct entry entry = entry__of(record, record->type, writer->image,
				       record_layout__build(writer->image, call, record->json));

	if (!entry.size && call)
		entry.size = record_layout__build(writer->image, call, NULL);
	if (!entry.size)
		add_stand_in(writer, &entry);
	else
		add_entry(writer, &entry, call ? raw_call__likeness(call) : 0);
	if (record->type == RECORD_HOST)
		trace_writer__flush(writer);
}

void trace_writer__add(struct trace_writer *writer, const struct record *record)
{
	if (!record->image || record->json || record->type != RECORD_CALL ||
	    writer->kind != CHUNK_RECORDS) {
		build_and_add(writer, record);
		return;
	}
	writer->events++;
	if (packer__add_repeat(writer->packer, record, writer->target_size))
		trace_writer__flush(writer);
}

void trace_writer__annotate(struct trace_writer *writer, const uint64_t *seqs, size_t count,
			    const json_t *notes)
{
	struct entry entry = {
		.type = ENTRY_NOTES,
		.image = writer->image,
		.size = record_layout__build(writer->image, NULL, notes),
	};

	if (notes && !entry.size)
		notice("%s: notes of over %u MiB are left out", writer->path,
		       RECORD_LAYOUT_MAX_SIZE >> 20);
	for (size_t i = 0; entry.size && i < count; i++) {
		entry.seq = seqs[i];
		add_entry(writer, &entry, 0);
	}
}

int trace_writer__create(struct trace_writer **writer, const char *path)
{
	int fd = output__create_private(path);

	if (fd < 0)
		return fd;
	if (isatty(fd)) {
		close(fd);
		return fail(-EINVAL, "will not write a recording to the terminal %s (name a file)",
			    path);
	}
	*writer = writer_new(path, fd);
	append(*writer, &current_file_header, sizeof(current_file_header));
	return 0;
}

/*
 * Notes after a cut would turn its last chunk, which can still be read in part, into damage. With
 * its end chunk left in, the file would look whole even if not one note could be written.
 */
static int remove_end_mark(int fd, const char *path, struct chunk *last)
{
	struct chunk_walk walk;

	chunk_walk__start(&walk, fd, (uint64_t)lseek(fd, 0, SEEK_END));
	while (chunk_walk__next(&walk, last))
		continue;
	if (last->header.kind != CHUNK_END)
		return fail(-ENODATA, "will not add to %s: it is cut short", path);
	if (ftruncate(fd, (off_t)(last->offset - sizeof(last->header))))
		return fail_errno(-errno, "cannot write %s", path);
	return 0;
}

int trace_writer__reopen(struct trace_writer **writer, const char *path)
{
	int fd = output__reopen(path);
	struct chunk last = { 0 };
	int err;

	if (fd < 0)
		return fd;
	err = file_header__check(fd, path);
	if (!err)
		err = remove_end_mark(fd, path, &last);
	if (err) {
		close(fd);
		return err;
	}
	*writer = writer_new(path, fd);
	(*writer)->file_size = (uint64_t)lseek(fd, 0, SEEK_END);
	(*writer)->events_written = last.header.events_before;
	return 0;
}

int trace_writer__copy(struct trace_writer **writer, const char *path, const char *source)
{
	g_autofree char *old = g_strconcat(path, ".old", NULL);
	struct trace_reader *reader = NULL;
	struct record record;
	int err;

	if (output__same_file(old, source) && g_file_test(path, G_FILE_TEST_EXISTS))
		return fail(
			-EEXIST,
			"will not write %s: keeping it as %s would replace the input (name another file)",
			path, old);
	/* The reader holds on to the source even if it is @path and so gets renamed. */
	err = trace_reader__open(&reader, source);
	if (!err)
		err = trace_writer__create(writer, path);
	if (!err) {
		while ((err = trace_reader__next(reader, &record)) > 0)
			trace_writer__add(*writer, &record);
		if (err) {
			trace_writer__stop(*writer, err);
			trace_writer__close(g_steal_pointer(writer));
		}
	}
	trace_reader__close(reader);
	return err;
}

int trace_writer__close(struct trace_writer *writer)
{
	int copy, err;

	if (!writer)
		return 0;
	trace_writer__seal(writer);
	/* A network file system may report a failed write only when a descriptor is closed. */
	copy = dup(writer->fd);
	if (copy >= 0 && close(copy))
		trace_writer__stop(writer, fail_errno(-errno, "cannot write %s", writer->path));
	close(writer->fd);
	err = writer->err;
	if (err)
		fail(err, "%s; %s is cut short, and lacks up to %" PRIu64 " calls and events",
		     writer->trouble, writer->path, writer->events_dropped);

	g_free(writer->trouble);
	g_free(writer->image);
	g_byte_array_unref(writer->sealed);
	packer__free(writer->packer);
	g_free(writer->path);
	g_free(writer);
	return err;
}
