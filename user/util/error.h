/*
 * The one error contract: a function that fails returns a negative errno and leaves a sentence
 * for the user, which only the command line prints.
 */
#pragma once

#include <glib.h>

/* Sets this thread's message and returns @err, a negative errno. */
int fail(int err, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* As fail(), with ": " and strerror(-@err) added. */
int fail_errno(int err, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Puts "@format: " in front of the message that a callee left, and returns @err. */
int fail_context(int err, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The message of this thread's last failure. Valid until the next one. */
const char *error__text(void);

/* Hands a warning or a line of progress to the sink. Without a sink it is dropped. */
void notice(const char *format, ...) G_GNUC_PRINTF(1, 2);
void notice__set_sink(void (*sink)(const char *text));
