/* Finds where sections start in a command's output, which arrives in pieces of any size. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct sections;

/* Calls @found with each section's name and start, in order. Fails if @pattern is no regex. */
int sections__new(struct sections **result, const char *pattern,
		  void (*found)(void *context, const char *name, uint64_t time), void *context);
void sections__free(struct sections *sections);

/* Takes text that was written at @time to @stream, which is 0 or 1. */
void sections__feed(struct sections *sections, unsigned stream, const char *text, size_t size,
		    uint64_t time);

/* Some text of @stream is missing here, so the rest of its line is passed over. */
void sections__skip(struct sections *sections, unsigned stream);

/*
 * Tries the unfinished lines as they stand. Call it before storing anything that may belong to a
 * section: until then, more text may still lengthen a name.
 */
void sections__settle(struct sections *sections);
