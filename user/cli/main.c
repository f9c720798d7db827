/* verbtrace's entry point: one table for both dispatch and help. */
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "util/text.h"

static const struct command *const commands[] = {
	&trace_command,	 &record_command, &report_command, &explain_command, &extract_command,
	&replay_command, &diff_command,	  &inject_command, &sweep_command,   &doctor_command,
};

static void print_help(FILE *out)
{
	fputs("Usage: verbtrace COMMAND [OPTION]...\n\n"
	      "Records RDMA verbs and names the kernel check that refused one.\n\nCommands:\n",
	      out);
	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
		fprintf(out, "  %-8s %s\n", commands[i]->name, commands[i]->summary);
	fputs("\n'verbtrace COMMAND --help' shows a command's options.\n\n"
	      "Example:\n  sudo verbtrace record -- ./app && sudo verbtrace explain\n",
	      out);
}

static int dispatch(int argc, char **argv)
{
	struct suggestion suggestion = { .word = argv[0] };
	g_autofree char *hint = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
		if (!strcmp(argv[0], commands[i]->name))
			return commands[i]->run(argc, argv);
		suggestion__offer(&suggestion, commands[i]->name);
	}
	hint = suggestion__hint(&suggestion);
	return cli__usage_error(&(struct command){ 0 }, "unknown command '%s'%s", argv[0], hint);
}

int main(int argc, char **argv)
{
	cli__init("verbtrace");
	if (argc < 2) {
		print_help(stderr);
		return EXIT_TROUBLE;
	}
	if (!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help")) {
		print_help(stdout);
		return cli__finish(0);
	}
	if (!strcmp(argv[1], "--version")) {
		puts("verbtrace " VERSION);
		return cli__finish(0);
	}
	return cli__finish(dispatch(argc - 1, argv + 1));
}
