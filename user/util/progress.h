/* A line on the terminal that says what a command is doing, after a second of silence. */
#pragma once

#include <glib.h>
#include <stdint.h>
#include <stdio.h>

struct progress;

/* Shows progress from now on, if stderr is a terminal. Until then, all of this costs nothing. */
void progress__enable(void);

/* Starts a stage such as "reading a.data", during which only notices may be printed. Or NULL. */
struct progress *progress__start(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Starts a stage in which no progress is shown, since something else writes to the terminal. */
struct progress *progress__pause(void);

/* The same while @out is written, unless that is a file: a pipe may end at the terminal. */
struct progress *progress__pause_for(FILE *out);

/* These take NULL too. Stages may end in any order. */
void progress__advance(struct progress *stage, uint64_t done, uint64_t total);
void progress__end(struct progress **variable);

/* For a stage that ends when it goes out of scope. */
#define progress_auto __attribute__((cleanup(progress__end), unused)) struct progress
