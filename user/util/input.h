/*
 * Opens a file as people pass it on: by name, through a pipe or on standard input, and gzipped or
 * not. What can be read only once is kept in a temporary file, so any path may be opened again.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What the operand "-" stands for. It works where /dev does not exist. */
#define INPUT_STDIN "/dev/stdin"

struct input {
	int fd; /* of the plain bytes, for pread(); the caller closes it */
	uint64_t size;
	uint64_t stored_size; /* what it takes on a disk, without holes and while compressed */
	bool cut; /* its gzip data ends early */
};

/*
 * Copies up to @size of the first plain bytes, and returns their number. It takes little from a
 * pipe, so the wrong kind of file can be refused at once. Fails, naming it, for an archive.
 */
int input__peek(const char *path, void *head, size_t size);

/* A pipe or a gzip file that holds more than @copy_limit bytes fails with -EFBIG. */
int input__open(struct input *input, const char *path, uint64_t copy_limit);
