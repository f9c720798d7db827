/* The tracing file system, and the function tracer in an instance of our own. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* A descriptor of tracefs, which need not be mounted anywhere. Borrowed. */
int tracefs__root(void);

/* Opens a file of tracefs. Returns a descriptor. */
int tracefs__open(const char *path, int flags);

/* The contents of a file of tracefs, or NULL. The caller frees it. */
char *tracefs__read(const char *path);

/* A name for an instance or an event group, unlike any other that is in use. The caller frees it.
 */
char *tracefs__new_name(void);

/* Whether @name starts with one from tracefs__new_name() whose process has ended. */
bool tracefs__is_abandoned(const char *name);

/*
 * Calls @finish(@fd, @argument), which may only make system calls, in a detached process that holds
 * no other file of ours, and closes @fd here. Does it all here if no process can be started.
 */
void tracefs__finish_later(void (*finish)(int fd, const char *argument), int fd,
			   const char *argument);
