/* Builds text for people. Recorded text goes in through text_writer__add(), which escapes it. */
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

/* Bytes of the unfinished line that give way to "..." if it is too wide. */
struct optional_text {
	gsize start, end;
	int rank; /* the highest goes first, and of equals the last */
	bool gone;
};

struct text_writer {
	GString *text;
	bool colour;
	unsigned width; /* of the terminal, to which lines are shortened or folded; or 0 */
	gssize row; /* where the text of an unfinished row starts, or 0 */
	GArray *optional; /* of struct optional_text, or NULL */
};

/* A writer for @out: with colour on a terminal, unless NO_COLOR is set. NULL gives one without. */
struct text_writer text_writer__for(FILE *out);
void text_writer__clear(struct text_writer *writer);
#define text_writer_auto __attribute__((cleanup(text_writer__clear))) struct text_writer

void text_writer__add(struct text_writer *writer, enum tone tone, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
void text_writer__end_line(struct text_writer *writer);

/* Lets what was added since the offset @start be left out. Rows are folded and lose nothing. */
void text_writer__allow_omitting(struct text_writer *writer, gsize start, int rank);

/*
 * Leaves out optional text until the line fits. If it never would, it is enough that the bytes up
 * to the offset @essential do: the rest is folded when the line ends.
 */
void text_writer__shorten(struct text_writer *writer, gsize essential);

/* Both of those. */
void text_writer__line(struct text_writer *writer, enum tone tone, const char *format, ...)
	G_GNUC_PRINTF(3, 4);

/* Adds " a.b=value" for each leaf of @object. */
void text_writer__add_members(struct text_writer *writer, const json_t *object);

/* Starts an indented row under a heading. An empty @label continues the row above. */
void text_writer__start_row(struct text_writer *writer, const char *label);

/* A whole row, or nothing for a NULL @text. */
void text_writer__row(struct text_writer *writer, const char *label, const char *text);

/* A whole row of the members of @object, or nothing if it has none. */
void text_writer__members_row(struct text_writer *writer, const char *label, const json_t *object);

/* Writes the text to @out, and starts afresh. */
void text_writer__flush(struct text_writer *writer, FILE *out);
