/*
 * Builds text for people. Recorded text goes in only through pen__add(), which makes it printable.
 */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

enum tone {
	TONE_PLAIN,
	TONE_STRONG,
	TONE_FAINT,
	TONE_BAD,
	TONE_GOOD,
};

struct pen {
	GString *text;
	bool colour;
	unsigned width; /* at which rows are folded, or 0 */
	gssize row; /* where the text of an unfinished row starts, or 0 */
};

/* A pen for @out: with colour on a terminal, unless NO_COLOR is set. NULL gives one without. */
struct pen pen__for(FILE *out);
void pen__clear(struct pen *pen);
#define pen_auto __attribute__((cleanup(pen__clear))) struct pen

void pen__add(struct pen *pen, enum tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);
void pen__end_line(struct pen *pen);

/* Adds " a.b=value" for each leaf of @object. */
void pen__add_members(struct pen *pen, const json_t *object);

/* Starts an indented row under a heading. An empty @label continues the row above. */
void pen__start_row(struct pen *pen, const char *label);

/* A whole row, or nothing for a NULL @text. */
void pen__row(struct pen *pen, const char *label, const char *text);

/* Writes the text to @out, and starts afresh. */
void pen__flush(struct pen *pen, FILE *out);
