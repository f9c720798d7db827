/* Puts the lines of two streams together, and matches each against the pattern. */
#include "recording/watch/sections.h"

#include <errno.h>
#include <stdbool.h>

#include "util/error.h"

#define LONGEST_LINE 4096
#define LONGEST_NAME 256

/* How much has been seen of a sequence such as ESC [ 0 ; 32 m, which sets a colour. */
enum escape {
	OUTSIDE,
	AFTER_ESC,
	INSIDE,
};

struct line {
	char text[LONGEST_LINE + 1];
	size_t length;
	enum escape escape;
	uint64_t time; /* of its latest text */
	bool grown; /* since it was last tried */
	bool spent; /* it has started a section, or has a gap */
};

struct sections {
	GRegex *regex;
	void (*found)(void *context, const char *name, uint64_t time);
	void *context;
	struct line lines[2];
};

int sections__new(struct sections **result, const char *pattern,
		  void (*found)(void *context, const char *name, uint64_t time), void *context)
{
	g_autoptr(GError) error = NULL;
	GRegex *regex = g_regex_new(pattern, G_REGEX_RAW, 0, &error);

	if (!regex)
		return fail(-EINVAL, "%s", error->message);
	*result = g_memdup2(&(struct sections){ regex, found, context }, sizeof(**result));
	return 0;
}

void sections__free(struct sections *sections)
{
	if (sections)
		g_regex_unref(sections->regex);
	g_free(sections);
}

/* The name that @line gives, or NULL. "$" does not match at the end of an unfinished line. */
static char *match(const struct sections *sections, const struct line *line, bool finished)
{
	g_autoptr(GMatchInfo) info = NULL;
	int start = 0, end = 0;

	if (!g_regex_match_full(sections->regex, line->text, (gssize)line->length, 0,
				finished ? 0 : G_REGEX_MATCH_NOTEOL, &info, NULL))
		return NULL;
	/* Of alternatives with a group each, the one that matched gives the name. */
	for (int group = 1; start == end && group < g_match_info_get_match_count(info); group++)
		g_match_info_fetch_pos(info, group, &start, &end);
	if (start == end)
		g_match_info_fetch_pos(info, 0, &start, &end);
	return start < end ? g_strndup(line->text + start, MIN(end - start, LONGEST_NAME)) : NULL;
}

static void try_line(struct sections *sections, struct line *line, bool finished)
{
	struct line *other = &sections->lines[line == sections->lines];
	bool wanted = line->length && !line->spent && (line->grown || finished);
	g_autofree char *name = wanted ? match(sections, line, finished) : NULL;

	line->grown = false;
	if (!name)
		return;
	line->spent = true;
	if (other->time <= line->time)
		try_line(sections, other, false);
	sections->found(sections->context, name, line->time);
}

static bool is_of_escape(struct line *line, char byte)
{
	if (byte == '\033')
		line->escape = AFTER_ESC;
	else if (line->escape == AFTER_ESC)
		line->escape = byte == '[' ? INSIDE : OUTSIDE;
	else if (line->escape == INSIDE)
		line->escape = byte >= '@' ? OUTSIDE : INSIDE;
	else
		return false;
	return true;
}

void sections__feed(struct sections *sections, unsigned stream, const char *text, size_t size,
		    uint64_t time)
{
	struct line *line = &sections->lines[stream];

	for (const char *at = text; at < text + size; at++) {
		if (*at == '\n' || *at == '\r') {
			line->time = line->grown ? line->time : time;
			try_line(sections, line, true);
			line->length = 0;
			line->escape = OUTSIDE;
			line->spent = false;
		} else if (!is_of_escape(line, *at) && line->length < LONGEST_LINE) {
			line->text[line->length++] = *at;
			line->time = time;
			line->grown = true;
		}
	}
}

void sections__skip(struct sections *sections, unsigned stream)
{
	try_line(sections, &sections->lines[stream], false);
	sections->lines[stream].spent = true;
}

void sections__settle(struct sections *sections)
{
	try_line(sections, &sections->lines[0], false);
	try_line(sections, &sections->lines[1], false);
}
