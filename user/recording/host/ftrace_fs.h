/* The tracing file system. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define KPROBE_EVENTS "kprobe_events"

/* A descriptor of tracefs, which need not be mounted anywhere. Borrowed. */
int tracefs__root(void);

/* Opens a file of tracefs. Returns a descriptor. */
int tracefs__open(const char *path, int flags);

/* The contents of a file of tracefs, or NULL. The caller frees it. */
char *tracefs__read(const char *path);

/*
 * Writes to a file of tracefs, after tracefs__root(). It only makes system calls, and sets errno.
 */
bool tracefs__append(const char *path, const char *text);

/*
 * A name for an instance or an event group, unlike any other that is in use. The caller frees it.
 */
char *tracefs__new_name(void);

/* Removes the kprobe events and the instances with such names whose processes have ended. */
void tracefs__clear_abandoned(void);

/*
 * Closes @fd, which keeps something in tracefs in use, and then calls @remove(@what), which may
 * only make system calls. Both are slow, so a detached process does them if one can be started.
 */
void tracefs__remove_later(int fd, bool (*remove)(const char *what), const char *what);
