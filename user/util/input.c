/* Opens input files, and keeps a plain copy of those that are pipes or gzipped. */
#include "util/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "util/error.h"
#include "util/output.h"
#include "util/process.h"

/* Far enough to hold a tar header's signature. */
#define HEAD_SIZE 512
#define SPARE_DESCRIPTORS 8
#define BLOCK_SIZE (1 << 16)
#define GZIP_FIRST_BYTE 0x1f

/* A recording is compressed already, and no text that a person means shrinks this much. */
#define MAX_GZIP_RATIO 100
#define ANY_RATIO_UP_TO (64 << 20)

struct copy {
	int source; /* -1 after its end */
	uint8_t *block; /* what was last read from it */
	z_stream stream;
	bool gzipped;
	bool member_ended; /* another gzip member may follow, or padding */
	struct input plain;
	int err; /* every later open fails in the same way */
	char *why;
};

static GHashTable *copies; /* the identity of a file -> struct copy */
G_LOCK_DEFINE_STATIC(copies);

static bool is_stdin(const char *path)
{
	return !strcmp(path, INPUT_STDIN) || !strcmp(path, "-");
}

static int duplicate(int fd, const char *path)
{
	fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return fd < 0 ? fail_errno(-errno, "cannot read %s", path) : fd;
}

/* Opening a device can have effects, so only standard input may be one. */
static int open_source(const char *path, const struct stat *status)
{
	int fd;

	if (S_ISDIR(status->st_mode))
		return fail_errno(-EISDIR, "cannot read %s", path);
	if (is_stdin(path))
		return duplicate(STDIN_FILENO, path);
	if (!S_ISREG(status->st_mode) && !S_ISFIFO(status->st_mode))
		return fail(-ENOTSUP, "cannot read %s: it is neither a file nor a pipe", path);
	fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	return fd < 0 ? fail_errno(-errno, "cannot read %s", path) : fd;
}

static bool is_plain_file(int fd, const struct stat *status)
{
	uint8_t first = 0;

	return S_ISREG(status->st_mode) && !lseek(fd, 0, SEEK_CUR) &&
	       (pread(fd, &first, 1, 0) != 1 || first != GZIP_FIRST_BYTE);
}

static int refuse_copy(int err, const char *path)
{
	return fail(err, "cannot keep a copy of %s in %s: %s (set TMPDIR)", path, g_get_tmp_dir(),
		    strerror(-err));
}

/* Takes @fd. */
static int start_copy(struct copy **copy, int fd, const char *path)
{
	g_autofree char *name = g_build_filename(g_get_tmp_dir(), "verbtrace.XXXXXX", NULL);
	int temporary = mkostemp(name, O_CLOEXEC);

	if (temporary < 0) {
		int err = refuse_copy(-errno, path);

		close(fd);
		return err;
	}
	unlink(name);
	*copy = g_new0(struct copy, 1);
	**copy =
		(struct copy){ .source = fd, .block = g_malloc(BLOCK_SIZE), .plain.fd = temporary };
	inflateInit2(&(*copy)->stream, MAX_WBITS + 16);
	return 0;
}

static void end_copy(struct copy *copy)
{
	copy->plain.cut = copy->gzipped && !copy->member_ended;
	inflateEnd(&copy->stream);
	g_clear_pointer(&copy->block, g_free);
	close(copy->source);
	copy->source = -1;
}

static int append(struct copy *copy, const char *path, const void *bytes, size_t size)
{
	int err = output__write(copy->plain.fd, bytes, size);

	copy->plain.size += size;
	return err ? refuse_copy(err, path) : 0;
}

static int inflate_block(struct copy *copy, const char *path)
{
	z_stream *stream = &copy->stream;
	uint8_t out[BLOCK_SIZE];
	int status, err;

	if (copy->member_ended && *stream->next_in != GZIP_FIRST_BYTE) {
		end_copy(copy);
		return 0;
	}
	do {
		stream->next_out = out;
		stream->avail_out = sizeof(out);
		status = inflate(stream, Z_NO_FLUSH);
		if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
			return fail(-EBADMSG, "%s is a damaged gzip file: %s (get it again)", path,
				    stream->msg ?: zError(status));
		err = append(copy, path, out, sizeof(out) - stream->avail_out);
	} while (!err && status == Z_OK && !stream->avail_in && !stream->avail_out);
	copy->member_ended = status == Z_STREAM_END;
	if (copy->member_ended)
		inflateReset(stream);
	if (copy->plain.size > MAX(ANY_RATIO_UP_TO, copy->plain.stored_size * MAX_GZIP_RATIO))
		return fail(
			-EFBIG,
			"%s unpacks to more than %d MiB and %d times its size, which is the limit",
			path, ANY_RATIO_UP_TO >> 20, MAX_GZIP_RATIO);
	return err;
}

static int copy_block(struct copy *copy, const char *path)
{
	ssize_t count;

	if (copy->stream.avail_in)
		return inflate_block(copy, path);
	count = TEMP_FAILURE_RETRY(read(copy->source, copy->block, BLOCK_SIZE));
	if (count < 0)
		return fail_errno(-errno, "cannot read %s", path);
	if (!count) {
		end_copy(copy);
		return 0;
	}
	copy->gzipped |= !copy->plain.stored_size && *copy->block == GZIP_FIRST_BYTE;
	copy->plain.stored_size += count;
	if (!copy->gzipped)
		return append(copy, path, copy->block, count);
	copy->stream.next_in = copy->block;
	copy->stream.avail_in = count;
	return inflate_block(copy, path);
}

/* Goes on until the copy has @size bytes or the source ends. A gzip stream may hold nothing. */
static int extend_copy(struct copy *copy, const char *path, uint64_t size)
{
	while (!copy->err && copy->source >= 0 && copy->plain.size < size &&
	       copy->plain.stored_size < size + BLOCK_SIZE) {
		copy->err = copy_block(copy, path);
		if (copy->err)
			copy->why = g_strdup(error__text());
	}
	return copy->err ? fail(copy->err, "%s", copy->why) : 0;
}

/* A pipe's size and time change as it is read. */
static char *identity_of(const struct stat *status)
{
	bool regular = S_ISREG(status->st_mode);

	return g_strdup_printf("%ju %ju %jd %ld", (uintmax_t)status->st_dev,
			       (uintmax_t)status->st_ino, regular ? (intmax_t)status->st_mtime : 0,
			       regular ? status->st_mtim.tv_nsec : 0);
}

/* Returns 1 if @input is a copy, which holds at least @size bytes if the source does. */
static int open_locked(struct input *input, const char *path, uint64_t size)
{
	g_autofree char *identity = NULL;
	struct stat status;
	struct copy *copy;
	int fd, err;

	if (is_stdin(path) ? fstat(STDIN_FILENO, &status) : stat(path, &status))
		return fail_errno(-errno, "cannot read %s", path);
	identity = identity_of(&status);
	copy = g_hash_table_lookup(copies, identity);
	if (!copy) {
		fd = open_source(path, &status);
		if (fd < 0)
			return fd;
		*input = (struct input){ fd, status.st_size, status.st_blocks * 512, false };
		if (is_plain_file(fd, &status))
			return 0;
		err = start_copy(&copy, fd, path);
		if (err)
			return err;
		g_hash_table_insert(copies, g_steal_pointer(&identity), copy);
	}
	err = extend_copy(copy, path, size);
	*input = copy->plain;
	input->fd = err ?: duplicate(input->fd, path);
	return input->fd < 0 ? input->fd : 1;
}

static int open_plain(struct input *input, const char *path, uint64_t size)
{
	int status;

	G_LOCK(copies);
	copies = copies ?: g_hash_table_new(g_str_hash, g_str_equal);
	status = open_locked(input, path, size);
	G_UNLOCK(copies);
	/* Merging a large job's recordings takes more descriptors than the usual limit of 1,024. */
	if (status >= 0 && input->fd + SPARE_DESCRIPTORS >= getdtablesize())
		process__allow_many_files();
	return status;
}

static int refuse_archive(const char *path, const uint8_t head[HEAD_SIZE])
{
	static const struct {
		unsigned offset;
		const char *signature, *kind, *tool;
	} archives[] = {
		{ 0,
		  "\xfd"
		  "7zXZ",
		  "compressed with xz", "unxz" },
		{ 0, "\x28\xb5\x2f\xfd", "compressed with zstd", "unzstd" },
		{ 4, "1AY&SY", "compressed with bzip2", "bunzip2" },
		{ 0, "\x04\x22\x4d\x18", "compressed with lz4", "unlz4" },
		{ 0, "\x1f\x8b", "compressed with gzip twice", "gunzip" },
		{ 0, "PK\x03\x04", "a zip archive", "unzip" },
		{ 0, "7z\xbc\xaf", "a 7z archive", "7z x" },
		{ 257, "ustar", "a tar archive", "tar -xf" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(archives); i++)
		/* Text may say "ustar" anywhere, but it holds no NUL. */
		if (!memcmp(head + archives[i].offset, archives[i].signature,
			    strlen(archives[i].signature)) &&
		    (archives[i].offset < 257 || !head[256]))
			return fail(-EINVAL, "%s is %s (unpack it with '%s' first)", path,
				    archives[i].kind, archives[i].tool);
	return 0;
}

int input__peek(const char *path, void *head, size_t size)
{
	uint8_t bytes[HEAD_SIZE] = { 0 };
	struct input input;
	int count = open_plain(&input, path, sizeof(bytes));

	if (count < 0)
		return count;
	count = pread(input.fd, bytes, sizeof(bytes), 0);
	if (count < 0)
		count = fail_errno(-errno, "cannot read %s", path);
	close(input.fd);
	if (count < 0)
		return count;
	count = MIN(count, (int)size);
	memcpy(head, bytes, count);
	return refuse_archive(path, bytes) ?: count;
}

int input__open(struct input *input, const char *path, uint64_t copy_limit)
{
	int copied = open_plain(input, path, copy_limit + 1);

	if (copied <= 0 || MAX(input->size, input->stored_size) <= copy_limit)
		return MIN(copied, 0);
	close(input->fd);
	return fail(-EFBIG, "%s is over the limit of %" PRIu64 " MiB for a pipe or a gzip file",
		    path, copy_limit >> 20);
}
