/* Reads a module's file in any compression that kernels are built with. */
#include <errno.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "locate/binary/image_private.h"
#include "util/error.h"

/* The largest modules have about 600 MiB with their debug information. */
#define MAX_UNPACKED (1u << 30)
#define STEP (1u << 18)

/* Adds STEP bytes after the first @used of @out and returns them, or NULL at the limit. */
static uint8_t *room(GByteArray *out, size_t used)
{
	if (used > MAX_UNPACKED)
		return NULL;
	g_byte_array_set_size(out, used + STEP);
	return out->data + used;
}

static bool unpack_xz(const uint8_t *in, size_t size, GByteArray *out)
{
	lzma_stream stream = { .next_in = in, .avail_in = size };
	lzma_ret ret = lzma_stream_decoder(&stream, MAX_UNPACKED, 0);

	while (ret == LZMA_OK && (stream.next_out = room(out, stream.total_out))) {
		stream.avail_out = STEP;
		ret = lzma_code(&stream, LZMA_FINISH);
	}
	g_byte_array_set_size(out, stream.total_out);
	lzma_end(&stream);
	return ret == LZMA_STREAM_END;
}

static bool unpack_gzip(const uint8_t *in, size_t size, GByteArray *out)
{
	z_stream stream = { .next_in = (uint8_t *)in, .avail_in = size };
	int ret = inflateInit2(&stream, MAX_WBITS + 16);

	while (ret == Z_OK && (stream.next_out = room(out, stream.total_out))) {
		stream.avail_out = STEP;
		ret = inflate(&stream, Z_NO_FLUSH);
	}
	g_byte_array_set_size(out, stream.total_out);
	inflateEnd(&stream);
	return ret == Z_STREAM_END;
}

static bool unpack_zstd(const uint8_t *in, size_t size, GByteArray *out)
{
	ZSTD_DStream *stream = ZSTD_createDStream();
	ZSTD_inBuffer input = { .src = in, .size = size };
	size_t used = 0, left = 1;

	while (stream && left && !ZSTD_isError(left)) {
		ZSTD_outBuffer output = { .dst = room(out, used), .size = STEP };

		if (!output.dst)
			break;
		left = ZSTD_decompressStream(stream, &output, &input);
		used += output.pos;
		if (!output.pos && input.pos == input.size)
			break;
	}
	g_byte_array_set_size(out, used);
	ZSTD_freeDStream(stream);
	return !left;
}

static const struct format {
	const char *magic;
	bool (*unpack)(const uint8_t *in, size_t size, GByteArray *out);
} formats[] = {
	{ "\3757zXZ", unpack_xz },
	{ "\x1f\x8b", unpack_gzip },
	{ "\x28\xb5\x2f\xfd", unpack_zstd },
};

int file__unpack(const char *path, GByteArray **bytes)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *packed = NULL;
	gsize size;

	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return fail(-ENOENT, "%s: no such file", path);
	if (!g_file_get_contents(path, &packed, &size, &error))
		return fail(-EIO, "%s", error->message);
	if (size > MAX_UNPACKED)
		return fail(-EFBIG, "%s: too large for a module", path);

	for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
		if (!g_str_has_prefix(packed, formats[i].magic))
			continue;
		*bytes = g_byte_array_new();
		if (formats[i].unpack((uint8_t *)packed, size, *bytes))
			return 0;
		g_clear_pointer(bytes, g_byte_array_unref);
		return fail(-EBADMSG, "%s: the compressed data is damaged or too large", path);
	}
	*bytes = g_byte_array_new_take((guint8 *)g_steal_pointer(&packed), size);
	return 0;
}
