/* Builds printable, optionally coloured text. */
#include "render/pen.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "util/text.h"

#define LABEL_WIDTH 10

struct pen pen__for(FILE *out)
{
	const char *no_colour = getenv("NO_COLOR");
	bool wanted = !(no_colour && *no_colour) && g_strcmp0(getenv("TERM"), "dumb") != 0;
	struct winsize size = { 0 };
	bool on_terminal = out && !ioctl(fileno(out), TIOCGWINSZ, &size);

	return (struct pen){ g_string_new(NULL), wanted && on_terminal, size.ws_col, 0 };
}

void pen__clear(struct pen *pen)
{
	g_string_free(pen->text, TRUE);
}

void pen__add(struct pen *pen, enum tone tone, const char *format, ...)
{
	static const char *const codes[] = {
		[TONE_STRONG] = "1", [TONE_FAINT] = "2", [TONE_BAD] = "1;31", [TONE_GOOD] = "32"
	};
	bool coloured = pen->colour && tone != TONE_PLAIN;
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	if (coloured)
		g_string_append_printf(pen->text, "\033[%sm", codes[tone]);
	text__append_printable(pen->text, text);
	if (coloured)
		g_string_append(pen->text, "\033[0m");
}

/* Breaks the unfinished row between words, and indents the pieces to where its text starts. */
static void fold_row(struct pen *pen)
{
	g_autofree char *indent = g_strdup_printf("\n%*s", LABEL_WIDTH, "");
	unsigned column = LABEL_WIDTH, word = 0;
	gssize space = 0;

	for (gssize at = pen->row; at < (gssize)pen->text->len; at++) {
		if (pen->text->str[at] == '\033') {
			at += (gssize)strcspn(pen->text->str + at, "m");
			continue;
		}
		if (pen->text->str[at] == ' ' && at > pen->row) {
			space = at;
			word = 0;
		}
		word++;
		if (++column > pen->width && space) {
			g_string_insert(pen->text, space, indent);
			at += (gssize)strlen(indent);
			column = LABEL_WIDTH + word;
			space = 0;
		}
	}
}

void pen__end_line(struct pen *pen)
{
	if (pen->row && pen->width)
		fold_row(pen);
	pen->row = 0;
	g_string_append_c(pen->text, '\n');
}

static void add_leaf(struct pen *pen, const json_t *value)
{
	char *text;

	if (json_is_object(value)) {
		g_string_append_c(pen->text, '{');
		pen__add_members(pen, value);
		g_string_append(pen->text, " }");
		return;
	}
	text = json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
	pen__add(pen, TONE_PLAIN, "%s", text ? text : json_string_value(value));
	free(text);
}

static void add_members(struct pen *pen, const char *prefix, const json_t *object)
{
	const char *key;
	json_t *value, *element;
	size_t i;

	json_object_foreach((json_t *)object, key, value) {
		g_autofree char *path =
			g_strconcat(prefix, key, json_is_object(value) ? "." : "=", NULL);

		if (json_is_object(value)) {
			add_members(pen, path, value);
			continue;
		}
		pen__add(pen, TONE_PLAIN, " %s", path);
		if (!json_array_size(value))
			add_leaf(pen, value);
		json_array_foreach(value, i, element) {
			g_string_append(pen->text, i ? "|" : "");
			add_leaf(pen, element);
		}
	}
}

void pen__add_members(struct pen *pen, const json_t *object)
{
	add_members(pen, "", object);
}

void pen__start_row(struct pen *pen, const char *label)
{
	pen__add(pen, TONE_FAINT, "  %-*s", LABEL_WIDTH - 2, label);
	pen->row = (gssize)pen->text->len;
}

void pen__row(struct pen *pen, const char *label, const char *text)
{
	if (!text)
		return;
	pen__start_row(pen, label);
	pen__add(pen, TONE_PLAIN, " %s", text);
	pen__end_line(pen);
}

void pen__flush(struct pen *pen, FILE *out)
{
	fwrite(pen->text->str, 1, pen->text->len, out);
	g_string_truncate(pen->text, 0);
}
