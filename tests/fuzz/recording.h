/* What the fuzzers of recordings share: a file in memory, and chunks with valid checksums. */
#pragma once

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "recording/trace/chunk.h"
#include "recording/trace/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline GByteArray *recording__begin(void)
{
	return g_byte_array_append(g_byte_array_new(), (const guint8 *)&current_file_header,
				   sizeof(current_file_header));
}

static inline void recording__add_chunk(GByteArray *file, enum chunk_kind kind,
					struct packed packed)
{
	g_autoptr(GByteArray) chunk = g_byte_array_new();
	struct chunk_header header = { .kind = kind,
				       .entries_size = packed.size,
				       .expanded_size = packed.expanded_size };

	chunk__seal(chunk, header, packed.bytes, 0);
	g_byte_array_append(file, chunk->data, chunk->len);
}

/* The path of a file with these contents, until the next call. */
static inline const char *recording__store(const uint8_t *data, size_t size)
{
	static char path[32];
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("recording", MFD_CLOEXEC);
		g_snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	if (ftruncate(fd, 0) || pwrite(fd, data, size, 0) != (ssize_t)size)
		abort();
	return path;
}
