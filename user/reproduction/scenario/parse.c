/* Reads a scenario's file: its encoding, lines, comments and version. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "reproduction/scenario/paste.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/input.h"
#include "util/paths.h"
#include "util/sysfs.h"
#include "util/text.h"

struct parser {
	struct scenario *scenario;
	GString *comment; /* the lines that wait for a step */
	unsigned line;
	size_t values;
	bool started; /* past the opening comment */
};

static void keep_comment(struct parser *parser, const char *text)
{
	if (parser->comment->len)
		g_string_append_c(parser->comment, '\n');
	g_string_append(parser->comment, text + (*text == ' '));
}

static char *take_comment(struct parser *parser)
{
	char *comment = parser->comment->len ? g_strdup(parser->comment->str) : NULL;

	g_string_truncate(parser->comment, 0);
	return comment;
}

static int parse_version(const struct parser *parser, const char *text)
{
	uint64_t version;

	if (!text__parse_number(text + strspn(text, " "), &version) || !version)
		return fail(-EINVAL, "the version must be a number: 'version %d'",
			    SCENARIO_VERSION);
	if (version > SCENARIO_VERSION)
		return fail(-EPROTONOSUPPORT,
			    "this scenario is of version %" G_GUINT64_FORMAT
			    ", and this verbtrace reads up to %d (use a newer verbtrace)",
			    version, SCENARIO_VERSION);
	if (parser->scenario->steps->len)
		return fail(-EINVAL, "the version must come before every other line");
	return 0;
}

static size_t colour_code_length(const char *text)
{
	size_t length;

	if (*text != '\033' || text[1] != '[')
		return 0;
	length = 2 + strspn(text + 2, G_CSET_DIGITS ";");
	return text[length] == 'm' ? length + 1 : 0;
}

/* Turns every kind of space into ' ', and drops what is invisible: BOMs, zero-width spaces,
 * colours. */
static char *plain_spaces(const char *bytes, size_t length)
{
	g_autofree char *valid = g_utf8_make_valid(bytes, length);
	GString *plain = g_string_sized_new(length);

	for (const char *text = valid; *text; text = g_utf8_next_char(text)) {
		gunichar character = g_utf8_get_char(text);
		size_t colour = colour_code_length(text);

		if (colour)
			text += colour - 1;
		else if (g_ascii_isprint(*text))
			g_string_append_c(plain, *text);
		else if (g_unichar_isspace(character) || character == '\v')
			g_string_append_c(plain, ' ');
		else if (g_unichar_type(character) != G_UNICODE_FORMAT)
			g_string_append_unichar(plain, character);
	}
	return g_strstrip(g_string_free(plain, FALSE));
}

static int parse_line(struct parser *parser, const char *line)
{
	g_autofree char *text = g_strdup(line);
	char *hash = strchr(text, '#');
	struct step *step;
	int err;

	if (strlen(text) > SCENARIO_MAX_LINE)
		return fail(-E2BIG, "the line is longer than the limit of %d bytes",
			    SCENARIO_MAX_LINE);
	if (hash == text) {
		keep_comment(parser, hash + 1);
		return 0;
	}
	if (!parser->started && (*text || parser->comment->len)) {
		parser->scenario->comment = take_comment(parser);
		parser->started = true;
	}
	if (hash) {
		keep_comment(parser, hash + 1);
		*hash = '\0';
	}
	if (!*g_strchomp(text))
		return 0;
	if (!g_ascii_strncasecmp(text, "version ", strlen("version ")))
		return parse_version(parser, text + strlen("version "));
	if (parser->scenario->steps->len == SCENARIO_MAX_STEPS)
		return fail(-E2BIG, "more than %d steps, which is the limit", SCENARIO_MAX_STEPS);
	err = step__parse(&step, text);
	if (err)
		return err;
	step->line = parser->line;
	step->comment = take_comment(parser);
	g_ptr_array_add(parser->scenario->steps, step);
	parser->values += step->args->len + step->reply->len;
	if (parser->values > SCENARIO_MAX_VALUES)
		return fail(-E2BIG, "more than %d values, which is the limit", SCENARIO_MAX_VALUES);
	return 0;
}

static int split_lines(GPtrArray *lines, const char *source, const char *text, size_t size)
{
	const char *end = text + size;

	while (text < end) {
		const char *stop = text;

		while (stop < end && *stop && *stop != '\n' && *stop != '\r')
			stop++;
		if (stop < end && !*stop)
			return fail(
				-EINVAL,
				"%s:%u: this is not text (a scenario is UTF-8, or UTF-16 with a byte order mark)",
				source, lines->len + 1);
		if (lines->len == SCENARIO_MAX_LINES)
			return fail(-E2BIG, "%s:%u: more than %d lines, which is the limit", source,
				    lines->len + 1, SCENARIO_MAX_LINES);
		g_ptr_array_add(lines, plain_spaces(text, stop - text));
		if (end - stop <= 1)
			break;
		text = stop + (stop[0] == '\r' && stop[1] == '\n' ? 2 : 1);
	}
	return 0;
}

static int parse_lines(struct scenario **scenario, const char *source, const GPtrArray *lines)
{
	scenario_autofree struct scenario *parsed = scenario__new(source);
	g_autoptr(GString) comment = g_string_new(NULL);
	struct parser parser = { .scenario = parsed, .comment = comment };
	int err = 0;

	while (!err && parser.line < lines->len)
		err = parse_line(&parser, lines->pdata[parser.line++]);
	if (err)
		return fail_context(err, "%s:%u", source, parser.line);
	if (!parsed->steps->len)
		return fail(-EINVAL,
			    "%s:1: there is no call in it (write one like 'pd1 = alloc_pd')",
			    source);
	err = scenario__check(parsed);
	if (!err)
		*scenario = g_steal_pointer(&parsed);
	return err;
}

static int refuse_size(const char *source)
{
	return fail(-E2BIG, "%s: larger than the limit of %d MiB for a scenario", source,
		    SCENARIO_MAX_BYTES >> 20);
}

int scenario__parse(struct scenario **scenario, const char *source, const void *bytes, size_t size)
{
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *converted = NULL;
	int err, pasted;

	if (size > SCENARIO_MAX_BYTES)
		return refuse_size(source);
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2))) {
		bytes = converted = g_convert(bytes, size, "UTF-8", "UTF-16", NULL, &size, NULL);
		if (!converted)
			return fail(-EINVAL, "%s:1: damaged UTF-16 (save it again as UTF-8)",
				    source);
	}
	err = split_lines(lines, source, bytes, size);
	if (err)
		return err;
	/* A comment may hold anything, so a file that is a scenario as it stands is not searched.
	 */
	err = parse_lines(scenario, source, lines);
	pasted = err ? paste__isolate(lines, source) : 0;
	if (pasted > 0)
		return parse_lines(scenario, source, lines);
	return pasted ?: err;
}

static int parse_file(struct scenario **scenario, const char *source, const char *path)
{
	g_autofree char *bytes = NULL;
	struct input input;
	int err = input__peek(path, &(char){ 0 }, 1);

	if (err >= 0)
		err = input__open(&input, path, SCENARIO_MAX_BYTES);
	if (err)
		return err;
	if (input.size > SCENARIO_MAX_BYTES)
		err = refuse_size(source);
	else if (input.cut)
		err = fail(-ENODATA, "%s is a gzip file that is cut short (get it again)", source);
	else if (pread(input.fd, bytes = g_malloc(input.size + 1), input.size, 0) !=
		 (ssize_t)input.size)
		err = fail(-EIO, "cannot read all of %s", source);
	close(input.fd);
	return err ?: scenario__parse(scenario, source, bytes, input.size);
}

char **scenario__built_in_names(void)
{
	g_autofree char *path = paths__data("scenarios");
	g_auto(GStrv) files = sysfs__list("%s", path);
	g_autoptr(GStrvBuilder) names = g_strv_builder_new();

	for (char **file = files; *file; file++) {
		if (g_str_has_suffix(*file, SCENARIO_SUFFIX)) {
			*strrchr(*file, '.') = '\0';
			g_strv_builder_add(names, *file);
		}
	}
	return g_strv_builder_end(names);
}

/* The path of the built-in scenario, or NULL with a message. */
static char *find_built_in(const char *name)
{
	g_auto(GStrv) names = scenario__built_in_names();
	g_autofree char *directory = paths__data("scenarios");
	struct suggestion suggestion = { .word = name };
	g_autofree char *hint = NULL;

	for (char **known = names; *known; known++) {
		if (!g_ascii_strcasecmp(*known, name))
			return g_strconcat(directory, "/", *known, SCENARIO_SUFFIX, NULL);
		suggestion__offer(&suggestion, *known);
	}
	hint = suggestion__hint(&suggestion);
	fail(-ENOENT, "%s is neither a file nor a built-in scenario%s", name,
	     *hint ? hint : " (see 'rdmatest --list')");
	return NULL;
}

int scenario__load(struct scenario **scenario, const char *name_or_path)
{
	bool built_in =
		!strchr(name_or_path, '/') &&
		(access(name_or_path, F_OK) || g_file_test(name_or_path, G_FILE_TEST_IS_DIR));
	g_autofree char *path = built_in ? find_built_in(name_or_path) : g_strdup(name_or_path);
	int err;

	if (!path)
		return -ENOENT;
	err = parse_file(scenario, name_or_path, path);
	if (!err)
		(*scenario)->built_in = built_in;
	return err;
}
