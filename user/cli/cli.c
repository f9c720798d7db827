/* What every command line shares: one table for options and help, messages and exit statuses. */
#include "cli/cli.h"

#include <errno.h>
#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/input.h"
#include "util/progress.h"
#include "util/text.h"

#define KEY_VERSION 0x7fff

static void say(const char *text)
{
	g_autofree char *printable = text__printable(text);
	progress_auto *pause = progress__pause();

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
	progress__enable();
}

void cli__say(const char *format, ...)
{
	g_autofree char *text = FORMAT_ARGUMENTS(format);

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
	g_autofree char *text = FORMAT_ARGUMENTS(format);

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

/* The tables of @command as one array of struct cli_option. */
static GArray *list_options(const struct command *command)
{
	const struct cli_option *tables[] = { command->options, command->shared_options,
					      command->filter_options };
	GArray *options = g_array_new(TRUE, TRUE, sizeof(struct cli_option));

	for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
		for (const struct cli_option *option = tables[i]; option && option->name; option++)
			g_array_append_val(options, *option);
	return options;
}

static void print_help(const struct command *command, const struct cli_option *options)
{
	g_autofree char *name = invocation(command);

	printf("Usage: %s %s\n\n%s.\n\nOptions:\n", name, command->usage, command->summary);
	for (const struct cli_option *option = options; option->name; option++) {
		g_autofree char *left = g_strjoin(" ", option->name, option->argument, NULL);

		printf(option->letter ? "  -%c, " : "      ", option->letter);
		printf("--%-20s %s\n", left, option->help);
	}
	printf("  -h, --%-20s show this help\n\nExample:\n  %s\n", "help", command->example);
}

static int refuse_unknown(const struct command *command, const struct cli_option *options,
			  const char *word)
{
	g_autofree char *name = g_strndup(word, strcspn(word, "="));
	struct suggestion suggestion = { .word = name + strspn(name, "-") };
	g_autofree char *hint = NULL;

	for (const struct cli_option *option = options; option->name; option++)
		suggestion__offer(&suggestion, option->name);
	hint = suggestion__hint(&suggestion);
	return cli__usage_error(command, "unknown option '%s'%s", word, hint);
}

/* An option without a letter is known by its place in the table. */
static int key_of(const struct cli_option *options, const struct cli_option *option)
{
	return option->letter ?: KEY_VERSION + 1 + (int)(option - options);
}

static int next_key(const struct command *command, const struct cli_option *options, int argc,
		    char **argv)
{
	static const struct option own[] = { { "help", .val = 'h' },
					     { "version", .val = KEY_VERSION } };
	g_autoptr(GArray) longs = g_array_new(TRUE, TRUE, sizeof(struct option));
	g_autoptr(GString) shorts = g_string_new(command->runs_command ? "+:h" : ":h");

	g_array_append_vals(longs, own, G_N_ELEMENTS(own));
	for (const struct cli_option *option = options; option->name; option++) {
		struct option entry = { option->name, !!option->argument, NULL,
					key_of(options, option) };

		g_array_append_val(longs, entry);
		if (option->letter)
			g_string_append_printf(shorts, "%c%s", option->letter,
					       option->argument ? ":" : "");
	}
	return getopt_long(argc, argv, shorts->str, (struct option *)longs->data, NULL);
}

static void carry_out(const struct command *command, const struct cli_option *option)
{
	if (option->flag)
		*option->flag = true;
	if (option->text)
		*option->text = optarg;
	if (option->seq && (!text__parse_number(optarg, option->seq) || !*option->seq))
		exit(cli__usage_error(command, "--%s takes a call's number, not '%s'", option->name,
				      optarg));
	if (option->parse && option->parse(optarg))
		exit(cli__usage_error(command, "%s", error__text()));
}

char **cli__parse(const struct command *command, int argc, char **argv)
{
	g_autoptr(GArray) table = list_options(command);
	const struct cli_option *options = (const struct cli_option *)table->data;

	for (int key; (key = next_key(command, options, argc, argv)) != -1;) {
		const char *word = argv[optind - 1];
		char letter[] = { '-', (char)optopt, 0 };

		if (key == 'h')
			print_help(command, options);
		if (key == KEY_VERSION)
			printf("%s %s\n", g_get_prgname(), VERSION);
		if (key == 'h' || key == KEY_VERSION)
			exit(cli__finish(0));
		if (key == ':')
			exit(cli__usage_error(command, "option '%s' needs a value", word));
		if (key == '?')
			exit(refuse_unknown(command, options,
					    optopt && !g_str_has_prefix(word, "--") ? letter :
										      word));
		for (const struct cli_option *option = options; option->name; option++)
			if (key == key_of(options, option))
				carry_out(command, option);
	}
	for (int i = optind; i < argc && !command->runs_command; i++)
		if (!strcmp(argv[i], "-"))
			argv[i] = INPUT_STDIN;
	return argv + optind;
}

const char *const *cli__recordings(char **operands)
{
	static const char *const fallback[] = { DEFAULT_RECORDING, NULL };

	return *operands ? (const char *const *)operands : fallback;
}
