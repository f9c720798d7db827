/* What every command line shares: one table for options and help, messages and exit statuses. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * Our own trouble, usage errors included: `git bisect run` skips the commit instead of blaming it.
 */
#define EXIT_TROUBLE 125
#define DEFAULT_RECORDING "verbtrace.data"

/* Giving the option does each of the last four things that is set. */
struct cli_option {
	char letter; /* of the short option, or 0 */
	const char *name;
	const char *argument; /* its name in the help, or NULL for a flag */
	const char *help;
	bool *flag; /* becomes true */
	const char **text; /* gets the argument */
	uint64_t *seq; /* gets it as a call's number */
	int (*parse)(const char *text); /* its failure is a usage error */
};

struct command {
	const char *name; /* NULL for a program without subcommands */
	const char *summary;
	const char *usage; /* what follows the name */
	const struct cli_option *options; /* ends with a NULL name */
	const struct cli_option *shared_options; /* more that follow them, or NULL */
	const struct cli_option *filter_options; /* and after those, or NULL */
	const char *example;
	bool runs_command; /* options end at the first operand, which starts CMD */
	int (*run)(int argc, char **argv); /* returns the exit status */
};

/* Names the program in messages and sends notices to stderr. Call it first. */
void cli__init(const char *program);

/*
 * Carries out @command's options, and returns the operands, of which "-" has become INPUT_STDIN.
 * It answers --help and --version itself, and exits on a usage error.
 */
char **cli__parse(const struct command *command, int argc, char **argv);

/* @operands, or the default recording if there are none. */
const char *const *cli__recordings(char **operands);

/* Prints "program: message" on stderr, with recorded text made printable. */
void cli__say(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* These print a message and return EXIT_TROUBLE. cli__fail() prints error__text(). */
int cli__fail(void);
int cli__usage_error(const struct command *command, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Flushes stdout. Returns @status, or EXIT_TROUBLE if the output could not be written. */
int cli__finish(int status);
