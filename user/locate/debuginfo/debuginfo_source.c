/* Finds the source file that DWARF names, and quotes the lines around a position. */
#include <dwarf.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "locate/debuginfo/debuginfo_private.h"
#include "util/intern.h"

#define MAX_FILE_BYTES (8 << 20)
#define MIN_NAME_END 16
#define LINES_BEFORE 1
#define LINES_AFTER 3

struct quote {
	struct source_frame *frame;
	int declared_at; /* the line that names its function */
	GArray *source;
};

/* A macro may make the name, as UVERBS_HANDLER(METHOD) does, by adding to its argument. */
static bool declares(const char *line, const char *function)
{
	for (const char *end = function; *end && (end == function || strlen(end) >= MIN_NAME_END);
	     end++)
		if (strstr(line, end))
			return true;
	return false;
}

/* gcc places a comparison at the && or || before it, which may end the line above. */
static bool ends_in_operator(const char *line, int column)
{
	g_autofree char *rest = NULL;

	if (column <= 0 || (size_t)column > strlen(line))
		return false;
	rest = g_strstrip(g_strdup(line + column - 1));
	return g_str_equal(rest, "&&") || g_str_equal(rest, "||");
}

/* Source has no build id. Another version rarely declares the function on the very same line. */
static bool quote_file(const struct quote *quote, const char *path)
{
	struct source_frame *frame = quote->frame;
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;
	struct stat status;
	int count;

	if (stat(path, &status) || !S_ISREG(status.st_mode) || status.st_size > MAX_FILE_BYTES ||
	    !g_file_get_contents(path, &text, NULL, NULL))
		return false;
	lines = g_strsplit(text, "\n", 0);
	count = g_strv_length(lines);
	if (frame->line > count || quote->declared_at > count ||
	    !declares(lines[quote->declared_at - 1], frame->function))
		return false;

	frame->line +=
		frame->line < count && ends_in_operator(lines[frame->line - 1], frame->column);
	g_array_set_size(quote->source, 0);
	for (int line = MAX(frame->line - LINES_BEFORE, 1);
	     line <= MIN(frame->line + LINES_AFTER, count); line++)
		g_array_append_vals(quote->source,
				    &(struct source_line){ line, intern(lines[line - 1]) }, 1);
	return true;
}

/* Tries the file's path below @root, and then ever shorter ends of it. */
static bool quote_below(const struct quote *quote, const char *root)
{
	for (const char *rest = quote->frame->file; root && rest && *rest;
	     rest = strchr(rest + 1, '/')) {
		g_autofree char *path = g_build_filename(root, rest, NULL);

		if (quote_file(quote, path))
			return true;
	}
	return false;
}

void position__quote(struct position *position, const struct debuginfo *info, const char *debug_dir,
		     GArray *source)
{
	struct quote quote = { position__frame(position, position->own), 0, source };
	Dwarf_Die *function = position__scope(position, quote.frame->scope);
	g_autofree char *real = realpath(info->path, NULL);
	g_autofree char *beside = g_path_get_dirname(real ?: info->path);
	glob_t trees = {};

	if (!quote.frame->file || quote.frame->line <= 0 ||
	    dwarf_decl_line(function, &quote.declared_at) || quote.declared_at <= 0)
		return;
	if ((g_path_is_absolute(quote.frame->file) && quote_file(&quote, quote.frame->file)) ||
	    quote_below(&quote, debug_dir) || quote_below(&quote, beside))
		return;
	glob("/usr/src/linux{,-source-*,-[0-9]*}/", GLOB_BRACE, NULL, &trees);
	for (size_t i = 0; i < trees.gl_pathc; i++)
		if (quote_below(&quote, trees.gl_pathv[i]))
			break;
	globfree(&trees);
}
