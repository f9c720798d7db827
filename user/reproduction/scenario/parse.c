/* Reads a scenario's file: its encoding, lines, comments and version. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/paths.h"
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

/* Turns every kind of space into ' ', and drops what is invisible: BOMs, zero-width spaces. */
static char *plain_spaces(const char *text)
{
	GString *plain = g_string_new(NULL);

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar character = g_utf8_get_char(text);

		if (g_unichar_isspace(character) || character == '\v')
			g_string_append_c(plain, ' ');
		else if (g_unichar_type(character) != G_UNICODE_FORMAT)
			g_string_append_unichar(plain, character);
	}
	return g_strstrip(g_string_free(plain, FALSE));
}

static int parse_line(struct parser *parser, const char *bytes, size_t length)
{
	g_autofree char *valid = g_utf8_make_valid(bytes, length);
	g_autofree char *text = plain_spaces(valid);
	char *hash = strchr(text, '#');
	struct step *step;
	int err;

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

static int parse_lines(struct parser *parser, const char *text, size_t size)
{
	const char *end = text + size;

	for (parser->line = 1; text < end; parser->line++) {
		const char *stop = text;
		int err;

		while (stop < end && *stop && *stop != '\n' && *stop != '\r')
			stop++;
		if (stop < end && !*stop)
			return fail(
				-EINVAL,
				"this is not text (a scenario is UTF-8, or UTF-16 with a byte order mark)");
		if (stop - text > SCENARIO_MAX_LINE)
			return fail(-E2BIG, "the line is longer than the limit of %d bytes",
				    SCENARIO_MAX_LINE);
		if (parser->line > SCENARIO_MAX_LINES)
			return fail(-E2BIG, "more than %d lines, which is the limit",
				    SCENARIO_MAX_LINES);
		err = parse_line(parser, text, stop - text);
		if (err)
			return err;
		if (end - stop <= 1)
			break;
		text = stop + (stop[0] == '\r' && stop[1] == '\n' ? 2 : 1);
	}
	return 0;
}

static int parse_text(struct scenario *scenario, const char *text, size_t size)
{
	g_autoptr(GString) comment = g_string_new(NULL);
	struct parser parser = { .scenario = scenario, .comment = comment };
	int err = parse_lines(&parser, text, size);

	if (err)
		return fail_context(err, "%s:%u", scenario->source, parser.line);
	if (!scenario->steps->len)
		return fail(-EINVAL,
			    "%s:1: there is no call in it (write one like 'pd1 = alloc_pd')",
			    scenario->source);
	return scenario__check(scenario);
}

int scenario__parse(struct scenario **scenario, const char *source, const void *bytes, size_t size)
{
	scenario_autofree struct scenario *parsed = scenario__new(source);
	g_autofree char *converted = NULL;
	int err;

	if (size > SCENARIO_MAX_BYTES)
		return fail(-E2BIG, "%s: larger than the limit of %d MiB for a scenario", source,
			    SCENARIO_MAX_BYTES >> 20);
	if (size >= 2 && (!memcmp(bytes, "\xff\xfe", 2) || !memcmp(bytes, "\xfe\xff", 2))) {
		bytes = converted = g_convert(bytes, size, "UTF-8", "UTF-16", NULL, &size, NULL);
		if (!converted)
			return fail(-EINVAL, "%s:1: damaged UTF-16 (save it again as UTF-8)",
				    source);
	}
	err = parse_text(parsed, bytes, size);
	if (!err)
		*scenario = g_steal_pointer(&parsed);
	return err;
}

/* Stops just past the limit, so that an endless stream is refused too. */
static int read_bounded(const char *path, GByteArray *bytes)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint8_t block[1 << 16];
	ssize_t count = 0;
	int err = 0;

	if (fd < 0)
		return fail_errno(-errno, "cannot open %s", path);
	while (bytes->len <= SCENARIO_MAX_BYTES && (count = read(fd, block, sizeof(block))) > 0)
		g_byte_array_append(bytes, block, count);
	if (count < 0)
		err = fail_errno(-errno, "cannot read %s", path);
	close(fd);
	return err;
}

static int compare_names(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char **scenario__built_in_names(void)
{
	g_autofree char *path = paths__data("scenarios");
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
	GPtrArray *names = g_ptr_array_new();
	const char *file;

	while (directory && (file = g_dir_read_name(directory)))
		if (g_str_has_suffix(file, SCENARIO_SUFFIX))
			g_ptr_array_add(names,
					g_strndup(file, strlen(file) - strlen(SCENARIO_SUFFIX)));
	g_ptr_array_sort(names, compare_names);
	g_ptr_array_add(names, NULL);
	return (char **)g_ptr_array_free(names, FALSE);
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
	g_autoptr(GByteArray) bytes = g_byte_array_sized_new(1);
	int err;

	if (!path)
		return -ENOENT;
	err = read_bounded(path, bytes);
	if (!err)
		err = scenario__parse(scenario, name_or_path, bytes->data, bytes->len);
	if (!err)
		(*scenario)->built_in = built_in;
	return err;
}
