/*
 * Creates output files safely as root: never through a symlink that another user planted, and owned
 * by the user who ran sudo. A character device such as /dev/null, the user's own FIFO, /dev/stdout
 * and /dev/fd/N are written to as they are.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct output_claim;

/*
 * Keeps other verbtrace processes from claiming @path until output__release(), or fails if one has.
 * It leaves the file itself alone. Release *@result even after a failure.
 */
int output__claim(struct output_claim **result, const char *path);
void output__release(struct output_claim **claim);

#define output_claim_auto __attribute__((cleanup(output__release))) struct output_claim

/* A new file of mode 0600. One that was there becomes @path.old. Returns the descriptor. */
int output__create_private(const char *path);

/* Opens a regular file that output__create_private() made, for reading and appending. */
int output__reopen(const char *path);

/*
 * Replaces @path by @size bytes of @data, whole or not at all. Refuses to replace the file @input,
 * which may be NULL.
 */
int output__save(const char *path, const void *data, size_t size, const char *input);

/* The same for a file that other users' programs read: it gets mode 0644, whatever the umask. */
int output__publish(const char *path, const void *data, size_t size);

/* rename() and unlink(), with the same care over the directories on the way. */
int output__rename(const char *from, const char *path);
void output__remove(const char *path);

/* Writes all of @data. A closed pipe or a file size limit gives an error, not a signal. */
int output__write(int fd, const void *data, size_t size);

/* Whether @path is a device or a pipe, so that what is written there cannot be read back. */
bool output__is_stream(const char *path);

/* Whether both paths exist and name one file. */
bool output__same_file(const char *a, const char *b);
