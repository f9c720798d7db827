/* Frames, compresses, finds and checks the chunks of a recording. */
#include "recording/trace/chunk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "util/error.h"

#define SEARCH_BLOCK 4096
/* A sparse file can be all but endless, so the search for a chunk has to give up somewhere. */
#define LONGEST_JUNK (256u << 20)

G_STATIC_ASSERT(sizeof(struct file_header) == 16 && sizeof(struct chunk_header) == 48);

/* As in PNG, the high bit and the line ending show a file that was mangled as text. */
const struct file_header current_file_header = {
	.magic = { '\x89', 'V', 'E', 'R', 'B', 'S', '\r', '\n' },
	.version = GUINT32_TO_LE(FORMAT_VERSION),
	.byte_order = 0x01020304,
};

static const uint8_t sync_marker[8] = { 0xf5, 'V', 'T', 'C', 0x9d, 0x1e, 0xb7, 0x62 };

static bool read_at(int fd, void *data, size_t size, uint64_t offset)
{
	return TEMP_FAILURE_RETRY(pread(fd, data, size, (off_t)offset)) == (ssize_t)size;
}

/* The later forms are what becomes of the first byte when a file is taken for text. */
bool file_header__present(const void *bytes, size_t size)
{
	static const char *const starts[] = {
		"\x89VERBS",	     "\xc2\x89VERBS", "\xef\xbf\xbdVERBS",
		"\xe2\x80\xb0VERBS", "?VERBS",	      "\tVERBS\r"
	};

	for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
		if (size >= strlen(starts[i]) && !memcmp(bytes, starts[i], strlen(starts[i])))
			return true;
	return false;
}

static int refuse_converted(const char *path, const char *what)
{
	return fail(
		-EILSEQ,
		"%s is a recording that went through %s conversion, which cannot be undone (copy it again as a binary file, or gzip it first)",
		path, what);
}

int chunk__check_line_ends(int fd, const char *path)
{
	char bytes[1 << 14];
	ssize_t size = pread(fd, bytes, sizeof(bytes), sizeof(struct file_header));
	unsigned converted = 0;

	for (ssize_t i = 1; i < size; i++) {
		if (bytes[i] == '\n' && bytes[i - 1] != '\r')
			return 0;
		converted += bytes[i] == '\n';
	}
	return converted >= 2 ? refuse_converted(path, "a line-end") : 0;
}

int file_header__check(int fd, const char *path)
{
	struct file_header header;
	ssize_t size = pread(fd, &header, sizeof(header), 0);

	return file_header__check_bytes(&header, MAX(size, 0), path);
}

int file_header__check_bytes(const struct file_header *header, size_t size, const char *path)
{
	uint32_t version;

	if (!size)
		return fail(-ENODATA, "%s is empty, not a verbtrace recording", path);
	if (!file_header__present(header, size))
		return fail(-EINVAL,
			    "%s is not a verbtrace recording ('verbtrace record' makes one)", path);
	if (size < sizeof(*header))
		return fail(-ENODATA, "%s is cut short inside its header, and holds no record",
			    path);
	if (memcmp(header->magic, current_file_header.magic, sizeof(header->magic)) != 0)
		return refuse_converted(path, header->magic[0] == current_file_header.magic[0] ?
						      "a line-end" :
						      "a text encoding");

	version = GUINT32_FROM_LE(header->version);
	if (version > FORMAT_VERSION)
		return fail(
			-EPROTONOSUPPORT,
			"%s has format version %u, and verbtrace %s reads up to version %u (use a newer verbtrace)",
			path, version, VERSION, FORMAT_VERSION);
	if (header->byte_order == GUINT32_SWAP_LE_BE(current_file_header.byte_order))
		return fail(-EPROTONOSUPPORT,
			    "%s was recorded on a host of the other byte order (read it on one)",
			    path);
	return 0;
}

static uint32_t header_crc(const struct chunk_header *header)
{
	return (uint32_t)crc32(0, (const Bytef *)header, offsetof(struct chunk_header, header_crc));
}

static void append_deflated(GByteArray *out, const uint8_t *data, uint32_t size, int level)
{
	z_stream stream = { .next_in = data, .avail_in = size };
	guint start = out->len;

	/* zlib clears a hash table as large as the memory level says, even to store. */
	if (deflateInit2(&stream, level, Z_DEFLATED, MAX_WBITS, level ? 6 : 1, Z_DEFAULT_STRATEGY))
		g_error("out of memory");
	stream.avail_out = (uInt)deflateBound(&stream, size);
	g_byte_array_set_size(out, start + stream.avail_out);
	stream.next_out = out->data + start;
	deflate(&stream, Z_FINISH);
	g_byte_array_set_size(out, start + (guint)stream.total_out);
	deflateEnd(&stream);
}

void chunk__seal(GByteArray *out, struct chunk_header header, const uint8_t *entries, int level)
{
	guint least = header.expanded_size / CHUNK_MAX_RATIO + 1;
	guint used;

	g_byte_array_set_size(out, sizeof(header));
	if (header.entries_size)
		append_deflated(out, entries, header.entries_size, level);
	used = out->len;
	if (used < least) {
		g_byte_array_set_size(out, least);
		memset(out->data + used, 0, least - used);
	}

	memcpy(header.sync, sync_marker, sizeof(sync_marker));
	header.stored_size = out->len - (guint)sizeof(header);
	header.stored_crc = (uint32_t)crc32(0, out->data + sizeof(header), header.stored_size);
	header.header_crc = header_crc(&header);
	memcpy(out->data, &header, sizeof(header));
}

static bool take_header(struct chunk_walk *walk, const uint8_t *bytes, uint64_t offset)
{
	memcpy(&walk->header, bytes, sizeof(walk->header));
	if (memcmp(bytes, sync_marker, sizeof(sync_marker)) != 0 ||
	    header_crc(&walk->header) != walk->header.header_crc)
		return false;
	walk->next = offset;
	return true;
}

static void search_header(struct chunk_walk *walk, uint64_t from)
{
	const size_t header_size = sizeof(walk->header);
	uint8_t block[SEARCH_BLOCK];

	for (uint64_t at = from; at + header_size <= walk->file_size && at - from < LONGEST_JUNK;) {
		size_t size = MIN(sizeof(block), walk->file_size - at);
		size_t starts = size - header_size + 1;
		const uint8_t *hit = block;

		if (!read_at(walk->fd, block, size, at))
			starts = size;
		else
			for (; (hit = memchr(hit, sync_marker[0], starts - (size_t)(hit - block)));
			     hit++)
				if (take_header(walk, hit, at + (uint64_t)(hit - block)))
					return;
		at += starts;
	}
	walk->next = walk->file_size;
}

/* Bytes may be missing from the chunk that should end at @expected, so a search starts at @from. */
static void find_header(struct chunk_walk *walk, uint64_t expected, uint64_t from)
{
	uint8_t bytes[sizeof(walk->header)];

	if (expected == walk->file_size)
		walk->next = expected;
	else if (expected > walk->file_size || !read_at(walk->fd, bytes, sizeof(bytes), expected) ||
		 !take_header(walk, bytes, expected))
		search_header(walk, from);
	walk->skipped_junk = walk->next > expected;
}

void chunk_walk__start(struct chunk_walk *walk, int fd, uint64_t file_size)
{
	*walk = (struct chunk_walk){ .fd = fd, .file_size = file_size };
	find_header(walk, sizeof(struct file_header), sizeof(struct file_header));
}

bool chunk_walk__next(struct chunk_walk *walk, struct chunk *chunk)
{
	uint64_t end;

	if (walk->next >= walk->file_size)
		return false;
	chunk->header = walk->header;
	chunk->offset = walk->next + sizeof(walk->header);
	chunk->follows_junk = walk->skipped_junk;
	end = chunk->offset + chunk->header.stored_size;
	find_header(walk, end, chunk->offset);
	chunk->present = (uint32_t)(MIN(end, MAX(walk->next, chunk->offset)) - chunk->offset);
	chunk->cut = end > walk->file_size && walk->next == walk->file_size;
	return true;
}

bool chunk__within_limits(const struct chunk_header *header)
{
	return header->stored_size <= CHUNK_MAX_EXPANDED &&
	       header->expanded_size <= CHUNK_MAX_EXPANDED &&
	       header->entries_size <= header->expanded_size &&
	       header->expanded_size <= (header->stored_size + sizeof(*header)) * CHUNK_MAX_RATIO;
}

static int inflate_into(GByteArray *out, uint32_t limit, const uint8_t *data, uint32_t size)
{
	z_stream stream = { .next_in = data, .avail_in = size, .avail_out = limit };
	int status = inflateInit(&stream);

	if (status != Z_OK)
		return status;
	g_byte_array_set_size(out, limit);
	stream.next_out = out->data;
	status = inflate(&stream, Z_SYNC_FLUSH);
	g_byte_array_set_size(out, status == Z_OK || status == Z_STREAM_END ? stream.total_out : 0);
	inflateEnd(&stream);
	return status;
}

bool chunk__load(int fd, const struct chunk *chunk, GByteArray *entries)
{
	const struct chunk_header *header = &chunk->header;
	g_autofree uint8_t *stored = NULL;
	uint32_t size = chunk->present;

	g_byte_array_set_size(entries, 0);
	if (!chunk__within_limits(header) || (size < header->stored_size && !chunk->cut))
		return false;
	stored = g_malloc(size + 1);
	if (!read_at(fd, stored, size, chunk->offset))
		return false;
	if (chunk->cut) {
		/* After a crash, a file system shows blocks that it never wrote as zeros. */
		while (size && !stored[size - 1])
			size--;
		inflate_into(entries, header->entries_size, stored, size);
		return false;
	}
	if (crc32(0, stored, size) != header->stored_crc)
		return false;
	return !header->entries_size ||
	       (inflate_into(entries, header->entries_size, stored, size) == Z_STREAM_END &&
		entries->len == header->entries_size);
}
