/* Writes out every byte of every call in a recording, for tests of what must not be in one. */
#include <stdio.h>

#include "recording/trace/reader.h"

int main(int argc, char **argv)
{
	struct trace_reader *reader;
	struct record record;
	int status;

	if (argc != 2 || trace_reader__open(&reader, argv[1]))
		return 2;
	while ((status = trace_reader__next(reader, &record)) > 0) {
		for (size_t i = 0; record.type == RECORD_CALL && i < record.call.part_count; i++)
			fwrite(record.call.parts[i].data, 1, record.call.parts[i].kept, stdout);
		if (record.json)
			json_dumpf(record.json, stdout, JSON_COMPACT);
	}
	trace_reader__close(reader);
	return status < 0;
}
