/* rdmatest: runs scenarios through libibverbs, with no root and no BPF. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/outcomes.h"

#define DEFAULT_SCENARIO "rc-exchange"

enum {
	KEY_ALLOW_REMOTE = CLI_LONG_ONLY,
};

static const struct command rdmatest = {
	.summary =
		"Run scenarios through libibverbs and compare each outcome with the written one.\n"
		"With no operand it runs " DEFAULT_SCENARIO,
	.usage = "[OPTION]... [NAME | SCENARIO]...",
	.options =
		(const struct cli_option[]){
			{ 'l', "list", NULL, "list the built-in scenarios" },
			{ 'p', "print", NULL, "print the scenarios instead of running them" },
			{ 'q', "quiet", NULL, "show only the calls that fail or differ" },
			RUN_OPTIONS(KEY_ALLOW_REMOTE),
			{ 0 },
		},
	.example = "rdmatest qedr-create-qp-einval",
};

static int list(void)
{
	g_auto(GStrv) names = scenario__built_in_names();

	for (char **name = names; *name; name++) {
		scenario_autofree struct scenario *scenario = NULL;
		const char *comment;

		if (scenario__load(&scenario, *name))
			return cli__fail();
		comment = scenario->comment ?: "";
		printf("%-24s %.*s\n", *name, (int)strcspn(comment, "\n"), comment);
	}
	return 0;
}

static int print(const struct scenario *scenario)
{
	g_autoptr(GString) text = g_string_new(NULL);

	scenario__print(text, scenario);
	fputs(text->str, stdout);
	return 0;
}

static int run(const struct scenario *scenario, const struct run_options *options, bool quiet)
{
	g_autofree const char **faults = scenario__faults(scenario);
	struct replay *replay = replay__new(scenario, options);
	int status;

	for (const char **fault = faults; *fault; fault++)
		cli__say(
			"%s: passing over the fault '%s': rdmatest injects nothing, so the outcomes are this device's own ('verbtrace replay' injects it)",
			scenario->source, *fault);
	status = replay__run(replay) ? cli__fail() : outcomes__conclude(scenario, replay, quiet);
	replay__free(replay);
	fflush(stdout);
	return status;
}

int main(int argc, char **argv)
{
	g_autoptr(GPtrArray) scenarios =
		g_ptr_array_new_with_free_func((GDestroyNotify)scenario__free);
	struct run_options options = { 0 };
	bool quiet = false, printing = false;
	int key, worst = 0;

	cli__init("rdmatest");
	while ((key = cli__next_option(&rdmatest, argc, argv)) != -1) {
		if (key == 'l')
			return cli__finish(list());
		printing |= key == 'p';
		quiet |= key == 'q';
		options.allow_remote |= key == KEY_ALLOW_REMOTE;
		if (key == 'd')
			options.device = optarg;
	}
	for (int i = optind; i < argc || !scenarios->len; i++) {
		struct scenario *scenario;

		if (scenario__load(&scenario, i < argc ? argv[i] : DEFAULT_SCENARIO))
			return cli__fail();
		g_ptr_array_add(scenarios, scenario);
	}
	for (unsigned i = 0; i < scenarios->len; i++) {
		int status = printing ? print(scenarios->pdata[i]) :
					run(scenarios->pdata[i], &options, quiet);

		worst = MAX(worst, status);
	}
	return cli__finish(worst);
}
