/* The function in which a call's error began, with its callers, and the JSON form of that. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "model/frame.h"

enum origin_how {
	ORIGIN_SEEN_LIVE, /* in the recorded call itself */
	ORIGIN_SEEN_IN_REPLAY,
};

struct origin {
	enum origin_how how;
	struct frame frame; /* its function and module are never NULL */
	/* Interned, or NULL: a caller that turned the error into a status, where no probe can
	 * follow. */
	const char *inferred_through;
	/*
	 * Of struct frame: that function, then its callers. A caller's offset is where the call
	 * returns to. Empty for an origin in a library.
	 */
	GArray *frames;
	GPtrArray
		*stack; /* their interned names; a function that the compiler split is there once */
	/* Of a completion, from debug info: where its status was set. Interned, or NULL and 0. */
	const char *file;
	int line;
	bool line_of_test; /* the assignment's own is not known, so it is that of the test before */
	/* Interned, or NULL: in vmlinux, the module of the core that it would otherwise be in. */
	const char *built_in_as;
};

/* An origin in @frame, whose frames are yet to be added, @frame first. */
struct origin *origin__new(enum origin_how how, const struct frame *frame);
void origin__add_frame(struct origin *origin, const struct frame *frame);

/* Its module, or the one that its code would be if it were not built in. */
const char *origin__module(const struct origin *origin);

/* These take NULL too. */
bool origin__is_in_function(const struct origin *origin, const char *function);
bool origin__is_in_module(const struct origin *origin, const char *module);

/* Frees *@origin, which may be NULL, and sets it to NULL. */
void origin__clear(struct origin **origin);
#define origin_auto __attribute__((cleanup(origin__clear))) struct origin

/* Replaces "origin", "stack" and "frames" in @notes. Does nothing if @origin is NULL. */
void origin__write(const struct origin *origin, json_t *notes);

/* A new origin from those keys, or NULL if there is none. @notes may be NULL, or a stranger's. */
struct origin *origin__read(const json_t *notes);
