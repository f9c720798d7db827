/*
 * Writes lines from a thread of its own. A reader that stalls, such as a pager, then holds up
 * neither the recording nor the recorder's signals.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct spooler;

struct spooler *spooler__new(int fd);

/* Queues a copy of @lines. */
void spooler__add(struct spooler *spooler, const GString *lines);

/* How many bytes are yet to be written. */
size_t spooler__backlog(const struct spooler *spooler);

/* The negative errno that ended the writing, or 0. A pipe with no reader gives -EPIPE unwritten. */
int spooler__error(const struct spooler *spooler);

/*
 * Waits until all is written, and frees @spooler. Returns its error. If @impatient, it fails with
 * -ETIMEDOUT once the reader has taken nothing for a second.
 */
int spooler__close(struct spooler *spooler, bool impatient);
