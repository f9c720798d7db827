/* Builds printable, optionally coloured text. */
#include "render/text_writer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "model/list.h"
#include "util/each.h"
#include "util/text.h"

#define LABEL_WIDTH 10
#define FOLD_INDENT 4
#define NARROWEST 20
#define ELLIPSIS " ..."

struct text_writer text_writer__for(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR");
	bool wanted = !(no_colour && *no_colour) && g_strcmp0(getenv("TERM"), "dumb") != 0;
	struct winsize size = { 0 };
	bool on_terminal = out && !ioctl(fileno(out), TIOCGWINSZ, &size);

	return (struct text_writer){ g_string_new(NULL), wanted && on_terminal,
				     size.ws_col < NARROWEST ? 0 : size.ws_col };
}

void text_writer__clear(struct text_writer *writer)
{
	g_string_free(writer->text, TRUE);
	g_clear_pointer(&writer->optional, g_array_unref);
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

/* Moves *@at past a character or a colour code, and returns the columns that it takes. */
static unsigned step(const char **at)
{
	gunichar character = g_utf8_get_char(*at);

	*at = **at == '\033' ? strchr(*at, 'm') + 1 : g_utf8_next_char(*at);
	return character == '\033' || g_unichar_iszerowidth(character) ?
		       0 :
		       1 + g_unichar_iswide(character);
}

static unsigned columns(const GString *text, gsize start, gsize end)
{
	unsigned count = 0;

	for (const char *at = text->str + start; at < text->str + end;)
		count += step(&at);
	return count;
}

static gsize line_start(const GString *text)
{
	const char *newline = memrchr(text->str, '\n', text->len);

	return newline ? (gsize)(newline + 1 - text->str) : 0;
}

void text_writer__allow_omitting(struct text_writer *writer, gsize start, int rank)
{
	if (!writer->width || writer->row)
		return;
	writer->optional =
		writer->optional ?: g_array_new(FALSE, FALSE, sizeof(struct optional_text));
	g_array_append_vals(writer->optional,
			    &(struct optional_text){ start, writer->text->len, rank }, 1);
}

/* Neighbours that are both left out share one ellipsis. */
static bool follows_omission(const struct optional_text *first, const struct optional_text *piece)
{
	return piece > first && piece[-1].gone && piece[-1].end == piece->start;
}

/* Marks pieces as gone until the line fits up to @end. False if it does not even then. */
static bool choose_omissions(const struct text_writer *writer, gsize end)
{
	struct optional_text *first = (struct optional_text *)writer->optional->data;

	for_each_element(struct optional_text, piece, writer->optional)
		piece->gone = false;
	for (;;) {
		unsigned width = columns(writer->text, line_start(writer->text), end);
		struct optional_text *next = NULL;

		for_each_element(struct optional_text, piece, writer->optional)
			if (piece->gone)
				width += (follows_omission(first, piece) ? 0 : strlen(ELLIPSIS)) -
					 columns(writer->text, piece->start, piece->end);
			else if (!next || piece->rank >= next->rank)
				next = piece;
		if (width <= writer->width || !next)
			return width <= writer->width;
		next->gone = true;
	}
}

void text_writer__shorten(struct text_writer *writer, gsize essential)
{
	struct optional_text *first;

	if (!writer->optional || !writer->optional->len)
		return;
	if (!choose_omissions(writer, writer->text->len))
		choose_omissions(writer, essential);
	first = (struct optional_text *)writer->optional->data;
	for (guint i = writer->optional->len; i--;) {
		if (!first[i].gone)
			continue;
		g_string_erase(writer->text, (gssize)first[i].start,
			       (gssize)(first[i].end - first[i].start));
		if (!follows_omission(first, first + i))
			g_string_insert(writer->text, (gssize)first[i].start, ELLIPSIS);
	}
	g_array_set_size(writer->optional, 0);
}

/* Breaks the line before a word or a comment, after a "|", or failing those at the edge. */
static void fold(struct text_writer *writer)
{
	gsize start = line_start(writer->text);
	g_autofree char *line = g_strdup(writer->text->str + start);
	const unsigned indent = writer->row ? LABEL_WIDTH : FOLD_INDENT;
	const char *piece = line, *cut = NULL;
	unsigned column = 0;

	g_string_truncate(writer->text, start);
	for (const char *at = line; *at;) {
		const char *here = at;

		if (column > LABEL_WIDTH && here[-1] != ' ' && here[-1] != '#' &&
		    (*here == ' ' || here[-1] == '|'))
			cut = here;
		column += step(&at);
		if (column <= writer->width)
			continue;
		at = cut ?: here;
		g_string_append_len(writer->text, piece, at - piece);
		g_string_append_printf(writer->text, "\n%*s", indent + 1, "");
		piece = at += strspn(at, " ");
		column = indent + 1;
		cut = NULL;
	}
	g_string_append(writer->text, piece);
}

void text_writer__end_line(struct text_writer *writer)
{
	text_writer__shorten(writer, writer->text->len);
	if (writer->width)
		fold(writer);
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
