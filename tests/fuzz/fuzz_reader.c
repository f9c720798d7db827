/*
 * Reads the input as a whole recording, and again as the entries of chunks that pass their checks.
 */
#include "recording.h"
#include "recording/trace/reader.h"

#define EXPANSION 64

static void read_all(const uint8_t *data, size_t size)
{
	struct trace_reader *reader;
	struct record record;

	if (trace_reader__open(&reader, recording__store(data, size)))
		return;
	while (trace_reader__next(reader, &record) > 0) {
		if (record.type != RECORD_CALL && !json_is_object(record.json))
			abort();
		/* A copy makes the sanitizer check every byte that a part claims. */
		for (size_t i = 0; i < record.call.part_count; i++)
			g_free(g_memdup2(record.call.parts[i].data, record.call.parts[i].kept));
	}
	trace_reader__close(reader);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GByteArray) file = recording__begin();
	uint32_t length = (uint32_t)MIN(size, CHUNK_MAX_EXPANDED / EXPANSION);
	struct packed packed = { data, length, length * EXPANSION, 1 };

	read_all(data, size);
	recording__add_chunk(file, CHUNK_RECORDS, packed);
	recording__add_chunk(file, CHUNK_NOTES, packed);
	read_all(file->data, file->len);
	return 0;
}
