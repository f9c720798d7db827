/* A recording's framing: a file header, then checksummed zlib chunks that each decode alone. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define FORMAT_VERSION 1

/* A chunk's entries, plus the records that they expand to, may take this many bytes... */
#define CHUNK_MAX_EXPANDED (16u << 20)
/* ...and at most this many for each byte that the chunk takes in the file. */
#define CHUNK_MAX_RATIO 128

struct file_header {
	char magic[8];
	uint32_t version; /* little-endian */
	uint32_t byte_order; /* as the recording host stores 0x01020304 */
};

/* The values are stored in files. Readers pass over kinds that they do not know. */
enum chunk_kind {
	CHUNK_RECORDS = 1,
	CHUNK_NOTES = 2,
	CHUNK_END = 3,
};

struct chunk_header {
	uint8_t sync[8];
	uint32_t kind;
	uint32_t events; /* calls and events in this chunk */
	uint64_t events_before; /* and in all earlier ones, so that a loss can be counted */
	uint32_t stored_size;
	uint32_t entries_size;
	uint32_t expanded_size;
	uint32_t reserved;
	uint32_t stored_crc;
	uint32_t header_crc;
};

extern const struct file_header current_file_header;

/* Whether a file's first @size bytes are those of a recording: of any version, and even mangled. */
bool file_header__present(const void *bytes, size_t size);

/* These fail unless the file, or its first @size bytes, is a recording that this version reads. */
int file_header__check(int fd, const char *path);
int file_header__check_bytes(const struct file_header *header, size_t size, const char *path);

/*
 * Fails if a damaged file has a CR before each of its LFs. A converter that does this leaves the
 * CRLF of the magic alone.
 */
int chunk__check_line_ends(int fd, const char *path);

/*
 * Sets @out to a whole chunk that holds @entries, compressed at the zlib @level. The caller gives
 * @header its kind, its counts, entries_size and expanded_size.
 */
void chunk__seal(GByteArray *out, struct chunk_header header, const uint8_t *entries, int level);

/* A chunk whose header is intact. */
struct chunk {
	struct chunk_header header;
	uint64_t offset; /* of its stored bytes */
	uint32_t present; /* how many of them lie before the next chunk or the file's end */
	bool follows_junk;
	bool cut; /* the file ends inside it */
};

/* Walks the headers of a file's chunks, and finds the next one after damage. */
struct chunk_walk {
	int fd;
	uint64_t file_size;
	uint64_t next; /* the offset of the next header, or file_size */
	struct chunk_header header; /* the one at @next */
	bool skipped_junk; /* just before @next */
};

void chunk_walk__start(struct chunk_walk *walk, int fd, uint64_t file_size);
bool chunk_walk__next(struct chunk_walk *walk, struct chunk *chunk);

bool chunk__within_limits(const struct chunk_header *header);

/*
 * Sets @entries to those of @chunk, and returns whether it is intact. Of a cut chunk they are as
 * many as its first part holds, and of a damaged one none.
 */
bool chunk__load(int fd, const struct chunk *chunk, GByteArray *entries);
