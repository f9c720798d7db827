/* What every command line shares: one table for options and help, messages and exit statuses. */
#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/input.h"
#include "util/text.h"

enum {
	KEY_HELP = 'h',
	KEY_VERSION = 0x7fff,
};

static void say(const char *text)
{
	g_autofree char *printable = text__printable(text);

	fprintf(stderr, "%s: %s\n", g_get_prgname(), printable);
}

static void do_nothing(int signal G_GNUC_UNUSED)
{
}

void cli__init(const char *program)
{
	/* A write past the file size limit then fails as any other. CMD inherits no handler. */
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		signal(SIGXFSZ, SIG_IGN);
	g_set_prgname(program);
	notice__set_sink(say);
}

void cli__say(const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	say(text);
}

int cli__fail(void)
{
	say(error__text());
	return EXIT_TROUBLE;
}

static char *invocation(const struct command *command)
{
	return g_strjoin(" ", g_get_prgname(), command->name, NULL);
}

int cli__usage_error(const struct command *command, const char *format, ...)
{
	g_autofree char *name = invocation(command);
	g_autofree char *text = NULL;
	va_list args;

	va_start(args, format);
	text = g_strdup_vprintf(format, args);
	va_end(args);
	cli__say("%s (see '%s --help')", text, name);
	return EXIT_TROUBLE;
}

int cli__finish(int status)
{
	if (!fflush(stdout) && !ferror(stdout))
		return status;
	cli__say("cannot write the output: %s", strerror(errno));
	return EXIT_TROUBLE;
}

static void print_help(const struct command *command)
{
	g_autofree char *name = invocation(command);

	printf("Usage: %s %s\n\n%s.\n\nOptions:\n", name, command->usage, command->summary);
	for (const struct cli_option *option = command->options; option->key; option++) {
		g_autofree char *left = g_strjoin(" ", option->name, option->argument, NULL);

		if (option->key < CLI_LONG_ONLY)
			printf("  -%c, ", option->key);
		else
			printf("      ");
		printf("--%-20s %s\n", left, option->help);
	}
	printf("  -h, --%-20s show this help\n\nExample:\n  %s\n", "help", command->example);
}

static int refuse_unknown(const struct command *command, const char *word)
{
	g_autofree char *name = g_strndup(word, strcspn(word, "="));
	struct suggestion suggestion = { .word = name + strspn(name, "-") };
	g_autofree char *hint = NULL;

	for (const struct cli_option *option = command->options; option->key; option++)
		suggestion__offer(&suggestion, option->name);
	hint = suggestion__hint(&suggestion);
	return cli__usage_error(command, "unknown option '%s'%s", word, hint);
}

static void add_option(GArray *longs, GString *shorts, const struct cli_option *option)
{
	struct option entry = { option->name, !!option->argument, NULL, option->key };

	g_array_append_val(longs, entry);
	if (option->key < CLI_LONG_ONLY)
		g_string_append_printf(shorts, "%c%s", option->key, option->argument ? ":" : "");
}

static int next_key(const struct command *command, int argc, char **argv)
{
	g_autoptr(GArray) longs = g_array_new(TRUE, TRUE, sizeof(struct option));
	g_autoptr(GString) shorts = g_string_new(command->runs_command ? "+:" : ":");

	add_option(longs, shorts, &(struct cli_option){ .key = KEY_HELP, .name = "help" });
	add_option(longs, shorts, &(struct cli_option){ .key = KEY_VERSION, .name = "version" });
	for (const struct cli_option *option = command->options; option->key; option++)
		add_option(longs, shorts, option);

	return getopt_long(argc, argv, shorts->str, (struct option *)longs->data, NULL);
}

int cli__next_option(const struct command *command, int argc, char **argv)
{
	int key = next_key(command, argc, argv);

	switch (key) {
	case -1:
		for (int i = optind; i < argc && !command->runs_command; i++)
			if (!strcmp(argv[i], "-"))
				argv[i] = INPUT_STDIN;
		return key;
	case KEY_HELP:
		print_help(command);
		exit(cli__finish(0));
	case KEY_VERSION:
		printf("%s %s\n", g_get_prgname(), VERSION);
		exit(cli__finish(0));
	case ':':
		exit(cli__usage_error(command, "option '%s' needs a value", argv[optind - 1]));
	case '?':
		if (optopt && !g_str_has_prefix(argv[optind - 1], "--"))
			exit(refuse_unknown(command, (char[]){ '-', (char)optopt, 0 }));
		exit(refuse_unknown(command, argv[optind - 1]));
	default:
		return key;
	}
}

const char *const *cli__recordings(char **argv)
{
	static const char *const fallback[] = { DEFAULT_RECORDING, NULL };

	return argv[optind] ? (const char *const *)argv + optind : fallback;
}

uint64_t cli__call_number(const struct command *command, const char *text)
{
	uint64_t seq;

	if (!text__parse_number(text, &seq) || !seq)
		exit(cli__usage_error(command, "--call takes a call's number, not '%s'", text));
	return seq;
}
