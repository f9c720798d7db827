/* Reads a recording's records in order, merges late notes into them, and accounts for damage. */
#include "recording/trace/reader.h"

#include <errno.h>
#include <malloc.h>
#include <unistd.h>

#include "recording/trace/chunk.h"
#include "recording/trace/notes.h"
#include "recording/trace/record_layout.h"
#include "util/error.h"
#include "util/input.h"
#include "util/progress.h"

/*
 * JSON can take eighty times its length in memory, and callers keep some of it, so a small file
 * could exhaust the host within the limits on chunks. Live objects take less than this per byte.
 */
#define MEMORY_ALLOWANCE_MIB 1024
#define MEMORY_PER_FILE_BYTE 256
#define JSON_BETWEEN_CHECKS (512u << 10)

/* Of a recording in a pipe or a gzip file, which is copied to a temporary file. */
#define MAX_COPY_BYTES (1 << 30)

enum harm {
	HARM_NONE,
	HARM_DAMAGED,
	HARM_CUT,
};

struct trace_reader {
	struct record_source source;
	char *path;
	struct input input;
	struct chunk_walk walk;
	GByteArray *entries;
	struct unpacker *unpacker;
	struct notes *notes;
	struct progress *progress;

	bool complete; /* the last chunk seen marks an end */
	bool finished;
	enum harm harm; /* not yet told to the caller */
	uint64_t events_seen; /* calls and events that were read, or reported as lost */
	uint64_t events_due; /* by the end of the current chunk */
	uint64_t seq;
	uint64_t time_ns;

	size_t memory_limit;
	size_t json_unchecked;

	json_t *json;
	struct raw_part parts[RAW_MAX_PARTS];
};

bool trace__is_recording(const char *path)
{
	struct file_header header;
	int size = input__peek(path, &header, sizeof(header));

	return size > 0 && file_header__present(&header, size);
}

/* One command may read a file several times, and should warn of it once. */
static void warn_once(const struct trace_reader *reader, enum harm harm, const char *text)
{
	static GHashTable *warned;
	static GMutex lock;
	char *key = g_strdup_printf("%d %jd %s", harm, (intmax_t)reader->input.size, reader->path);
	bool first;

	g_mutex_lock(&lock);
	if (!warned)
		warned = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	first = g_hash_table_add(warned, key);
	g_mutex_unlock(&lock);
	if (first)
		notice("warning: %s %s", reader->path, text);
}

static bool load_chunk(struct trace_reader *reader, const struct chunk *chunk)
{
	bool intact = chunk__load(reader->input.fd, chunk, reader->entries);

	unpacker__start(reader->unpacker, reader->entries, chunk->header.expanded_size);
	return intact;
}

static int load_notes(struct trace_reader *reader, const struct chunk *chunk)
{
	bool intact = load_chunk(reader, chunk);
	struct entry entry;
	int status;

	while ((status = unpacker__next(reader->unpacker, &entry)) > 0) {
		int err = entry.type == ENTRY_NOTES ? notes__add(reader->notes, &entry) : 0;

		if (err)
			return err;
	}
	if (!chunk->cut && (!intact || status))
		warn_once(reader, HARM_DAMAGED, "is damaged: notes that were added later are lost");
	return 0;
}

/* Looks at every chunk's header, and inflates only those that hold notes. */
static int survey(struct trace_reader *reader)
{
	struct chunk_walk walk = reader->walk;
	struct chunk chunk;
	bool damaged = false;
	int err = 0;

	while (!err && chunk_walk__next(&walk, &chunk)) {
		damaged |= chunk.follows_junk;
		if (!chunk__within_limits(&chunk.header))
			err = fail(
				-EFBIG,
				"a chunk of %u bytes expands to %u, over the limit of %u MiB or %d times its size",
				chunk.header.stored_size,
				MAX(chunk.header.expanded_size, chunk.header.entries_size),
				CHUNK_MAX_EXPANDED >> 20, CHUNK_MAX_RATIO);
		else if (chunk.header.kind == CHUNK_NOTES)
			err = load_notes(reader, &chunk);
	}
	if (err)
		return fail_context(err, "will not read %s", reader->path);
	notes__sort(reader->notes);
	return damaged || walk.skipped_junk ? chunk__check_line_ends(walk.fd, reader->path) : 0;
}

static size_t memory_in_use(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

/* Asking malloc is slow, so a recording with little JSON never does. */
static int check_memory(struct trace_reader *reader)
{
	size_t used;

	if (reader->json_unchecked < JSON_BETWEEN_CHECKS)
		return 0;
	reader->json_unchecked = 0;
	used = memory_in_use();
	if (!reader->memory_limit)
		reader->memory_limit = used + ((size_t)MEMORY_ALLOWANCE_MIB << 20) +
				       reader->input.stored_size * MEMORY_PER_FILE_BYTE;
	if (used <= reader->memory_limit)
		return 0;
	return fail(
		-EFBIG,
		"will not read on in %s: the memory that it takes is over the limit of %d MiB plus %d times its size",
		reader->path, MEMORY_ALLOWANCE_MIB, MEMORY_PER_FILE_BYTE);
}

/* The header is checked first, so that an endless pipe of something else is refused at once. */
static int open_input(struct input *input, const char *path)
{
	struct file_header header;
	struct input opened;
	int size = input__peek(path, &header, sizeof(header));
	int err = size < 0 ? size : file_header__check_bytes(&header, size, path);

	if (!err)
		err = input__open(&opened, path, MAX_COPY_BYTES);
	if (!err)
		*input = opened;
	return err;
}

int trace_reader__open(struct trace_reader **out, const char *path)
{
	struct trace_reader *reader = g_new0(struct trace_reader, 1);
	int err;

	reader->path = g_strdup(path);
	reader->entries = g_byte_array_new();
	reader->unpacker = unpacker__new();
	reader->notes = notes__new();
	reader->input.fd = -1;
	reader->progress = progress__start("reading %s", path);
	err = open_input(&reader->input, path);
	if (!err) {
		chunk_walk__start(&reader->walk, reader->input.fd, reader->input.size);
		err = survey(reader);
	}
	if (err) {
		trace_reader__close(reader);
		return err;
	}
	*out = reader;
	return 0;
}

/* Fills in a "lost" event for the harm that was met and the events missing before @events_due. */
static void report_loss(struct trace_reader *reader, uint64_t events_due, struct record *record)
{
	uint64_t count = MIN(events_due - MIN(events_due, reader->events_seen), UINT32_MAX);
	bool cut = reader->harm == HARM_CUT;
	const char *text =
		cut ? "is cut short (truncated): what followed its last intact record is lost" :
		      "is damaged: what was not intact is skipped";

	warn_once(reader, cut ? HARM_CUT : HARM_DAMAGED, text);
	reader->json = json_pack("{ss sI ss ss+}", "kind", "lost", "count", (json_int_t)count,
				 "reason", cut ? "cut" : "damaged", "text", "the recording ", text);
	*record = (struct record){
		.type = RECORD_EVENT,
		.seq = count || cut ? reader->seq + 1 : 0,
		.time_ns = reader->time_ns,
		.json = reader->json,
	};
	reader->events_seen = MAX(reader->events_seen, events_due);
	reader->harm = HARM_NONE;
}

static bool finish(struct trace_reader *reader, struct record *record)
{
	reader->finished = true;
	if (!reader->complete)
		reader->harm = HARM_CUT;
	else if (reader->walk.skipped_junk)
		reader->harm = HARM_DAMAGED;
	if (reader->harm)
		report_loss(reader, reader->events_due, record);
	return reader->json;
}

/* Moves on to the next chunk. Returns true with a loss in @record if one lies before it. */
static bool advance(struct trace_reader *reader, struct record *record)
{
	const struct chunk_header *header;
	struct chunk chunk;
	bool intact = true;

	if (!chunk_walk__next(&reader->walk, &chunk))
		return finish(reader, record);
	progress__advance(reader->progress, chunk.offset, reader->walk.file_size);
	header = &chunk.header;
	reader->complete = header->kind == CHUNK_END;
	if (chunk.follows_junk)
		reader->harm = HARM_DAMAGED;
	if (header->kind == CHUNK_RECORDS)
		intact = load_chunk(reader, &chunk) || chunk.cut;
	else if (header->kind != CHUNK_END)
		return false;

	reader->events_due = header->events_before + header->events;
	if (!intact)
		reader->harm = HARM_DAMAGED;
	else if (reader->harm || header->events_before > reader->events_seen)
		report_loss(reader, header->events_before, record);
	return reader->json;
}

/* Returns 1 with @record filled in, 0 for an entry of a later version, or -EBADMSG. */
static int read_record(struct trace_reader *reader, const struct entry *entry,
		       struct record *record)
{
	bool numbered = entry->type == RECORD_CALL || entry->type == RECORD_EVENT;
	size_t used = 0;

	if (entry->type < RECORD_HOST || entry->type > RECORD_EVENT)
		return 0;
	*record = (struct record){ .type = entry->type,
				   .seq = entry->seq,
				   .time_ns = entry->time_ns };
	if (entry->type == RECORD_CALL) {
		used = record_layout__read_call(entry->image, entry->size, &record->call,
						reader->parts);
		if (!used)
			return -EBADMSG;
		if (record->call.route < ROUTE_WRITE || record->call.route > ROUTE_KERNEL) {
			reader->events_seen++;
			return 0;
		}
		record->call.duration_ns = entry->duration_ns;
	}
	if (used < entry->size) {
		reader->json_unchecked += entry->size - used;
		reader->json = record_layout__read_json(entry->image + used, entry->size - used);
		if (!reader->json)
			return -EBADMSG;
	}
	if (numbered) {
		reader->json_unchecked +=
			notes__move_into(reader->notes, entry->seq, &reader->json);
		reader->events_seen++;
		reader->seq = entry->seq;
	}
	reader->time_ns = entry->time_ns;
	record->json = reader->json;
	return 1;
}

int trace_reader__next(struct trace_reader *reader, struct record *record)
{
	int err;

	json_decref(g_steal_pointer(&reader->json));
	err = check_memory(reader);
	if (err)
		return err;
	while (!reader->finished) {
		struct entry entry;
		int status = unpacker__next(reader->unpacker, &entry);

		if (status > 0)
			status = read_record(reader, &entry, record);
		else if (!status)
			status = advance(reader, record);
		if (status > 0)
			return 1;
		if (status < 0)
			reader->harm = HARM_DAMAGED;
	}
	return 0;
}

void trace_reader__close(struct trace_reader *reader)
{
	if (!reader)
		return;
	progress__end(&reader->progress);
	if (reader->input.fd >= 0)
		close(reader->input.fd);
	json_decref(reader->json);
	notes__free(reader->notes);
	unpacker__free(reader->unpacker);
	g_byte_array_unref(reader->entries);
	g_free(reader->path);
	g_free(reader);
}

static int next_from_file(struct record_source *source, struct record *record)
{
	return trace_reader__next((struct trace_reader *)source, record);
}

static void close_file(struct record_source *source)
{
	trace_reader__close((struct trace_reader *)source);
}

struct record_source *trace_reader__as_source(struct trace_reader *reader)
{
	reader->source = (struct record_source){ reader->path, next_from_file, close_file };
	return &reader->source;
}
