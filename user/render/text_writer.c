/* Builds printable, optionally coloured text. */
#include "render/text_writer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "util/each.h"
#include "util/text.h"

#define LABEL_WIDTH 10

struct text_writer text_writer__for(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR");
	bool wanted = !(no_colour && *no_colour) && g_strcmp0(getenv("TERM"), "dumb") != 0;
	struct winsize size = { 0 };
	bool on_terminal = out && !ioctl(fileno(out), TIOCGWINSZ, &size);

	return (struct text_writer){ g_string_new(NULL), wanted && on_terminal, size.ws_col, 0 };
}

void text_writer__clear(struct text_writer *writer)
{
	g_string_free(writer->text, TRUE);
}

static void add(struct text_writer *writer, enum tone tone, const char *text)
{
	static const char *const codes[] = {
		[TONE_STRONG] = "1", [TONE_FAINT] = "2", [TONE_BAD] = "1;31", [TONE_GOOD] = "32"
	};
	bool coloured = writer->colour && tone != TONE_PLAIN;

	if (coloured)
		g_string_append_printf(writer->text, "\033[%sm", codes[tone]);
	text__append_printable(writer->text, text);
	if (coloured)
		g_string_append(writer->text, "\033[0m");
}

void text_writer__add(struct text_writer *writer, enum tone tone, const char *format, ...)
{
	g_autofree char *text = FORMAT_ARGUMENTS(format);

	add(writer, tone, text);
}

void text_writer__line(struct text_writer *writer, enum tone tone, const char *format, ...)
{
	g_autofree char *text = FORMAT_ARGUMENTS(format);

	add(writer, tone, text);
	text_writer__end_line(writer);
}

/* Breaks the unfinished row between words, and indents the pieces to where its text starts. */
static void fold_row(struct text_writer *writer)
{
	g_autofree char *indent = g_strdup_printf("\n%*s", LABEL_WIDTH, "");
	unsigned column = LABEL_WIDTH, word = 0;
	gssize space = 0;

	for (gssize at = writer->row; at < (gssize)writer->text->len; at++) {
		if (writer->text->str[at] == '\033') {
			at += (gssize)strcspn(writer->text->str + at, "m");
			continue;
		}
		if (writer->text->str[at] == ' ' && at > writer->row) {
			space = at;
			word = 0;
		}
		word++;
		if (++column > writer->width && space) {
			g_string_insert(writer->text, space, indent);
			at += (gssize)strlen(indent);
			column = LABEL_WIDTH + word;
			space = 0;
		}
	}
}

void text_writer__end_line(struct text_writer *writer)
{
	if (writer->row && writer->width)
		fold_row(writer);
	writer->row = 0;
	g_string_append_c(writer->text, '\n');
}

static void add_leaf(struct text_writer *writer, const json_t *value)
{
	char *text;

	if (json_is_object(value)) {
		g_string_append_c(writer->text, '{');
		text_writer__add_members(writer, value);
		g_string_append(writer->text, " }");
		return;
	}
	text = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
	text_writer__add(writer, TONE_PLAIN, "%s", text ? text : json_string_value(value));
	free(text);
}

static void add_members(struct text_writer *writer, const char *prefix, const json_t *object)
{
	const char *key;
	json_t *value;

	json_object_foreach((json_t *)object, key, value) {
		g_autofree char *path =
			g_strconcat(prefix, key, json_is_object(value) ? "." : "=", NULL);

		if (json_is_object(value)) {
			add_members(writer, path, value);
			continue;
		}
		text_writer__add(writer, TONE_PLAIN, " %s", path);
		if (!json_array_size(value))
			add_leaf(writer, value);
		for_each_json(element, value) {
			g_string_append(writer->text, element_index ? "|" : "");
			add_leaf(writer, element);
		}
	}
}

void text_writer__add_members(struct text_writer *writer, const json_t *object)
{
	add_members(writer, "", object);
}

void text_writer__start_row(struct text_writer *writer, const char *label)
{
	text_writer__add(writer, TONE_FAINT, "  %-*s", LABEL_WIDTH - 2, label);
	writer->row = (gssize)writer->text->len;
}

void text_writer__row(struct text_writer *writer, const char *label, const char *text)
{
	if (!text)
		return;
	text_writer__start_row(writer, label);
	text_writer__line(writer, TONE_PLAIN, " %s", text);
}

void text_writer__members_row(struct text_writer *writer, const char *label, const json_t *object)
{
	if (!json_object_size(object))
		return;
	text_writer__start_row(writer, label);
	text_writer__add_members(writer, object);
	text_writer__end_line(writer);
}

void text_writer__flush(struct text_writer *writer, FILE *out)
{
	fwrite(writer->text->str, 1, writer->text->len, out);
	g_string_truncate(writer->text, 0);
}
