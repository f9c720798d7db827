/* rdmatest: runs scenarios through libibverbs, with no root and no BPF. */
#include <stdio.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/outcomes.h"

#define DEFAULT_SCENARIO "rc-exchange"

static struct run_options run_options;
static bool listing, printing, quiet;

static const struct cli_option options[] = {
	{ 'l', "list", NULL, "list the built-in scenarios", .flag = &listing },
	{ 'p', "print", NULL, "print the scenarios instead of running them", .flag = &printing },
	{ 'q', "quiet", NULL, "show only the calls that fail or differ", .flag = &quiet },
	RUN_OPTIONS(run_options),
	{ 0 },
};

static const struct command rdmatest = {
	.summary =
		"Run scenarios through libibverbs and compare each outcome with the written one.\n"
		"With no operand it runs " DEFAULT_SCENARIO,
	.usage = "[OPTION]... [NAME | SCENARIO]...",
	.options = options,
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

static int run(const struct scenario *scenario)
{
	g_autofree const char **faults = scenario__faults(scenario);
	replay_autoptr *replay = replay__new(scenario, &run_options);

	for (const char **fault = faults; *fault; fault++)
		cli__say(
			"%s: passing over the fault '%s': rdmatest injects nothing, so the outcomes are this device's own ('verbtrace replay' injects it)",
			scenario->source, *fault);
	return replay__run(replay) ? cli__fail() : outcomes__conclude(replay, quiet);
}

int main(int argc, char **argv)
{
	g_autoptr(GPtrArray) scenarios =
		g_ptr_array_new_with_free_func((GDestroyNotify)scenario__free);
	char **names;
	int worst = 0;

	cli__init("rdmatest");
	names = cli__parse(&rdmatest, argc, argv);
	if (listing)
		return cli__finish(list());
	for (; *names || !scenarios->len; names += !!*names) {
		struct scenario *scenario;

		if (scenario__load(&scenario, *names ?: DEFAULT_SCENARIO))
			return cli__fail();
		g_ptr_array_add(scenarios, scenario);
	}
	for (unsigned i = 0; i < scenarios->len; i++) {
		int status = (printing ? print : run)(scenarios->pdata[i]);

		worst = MAX(worst, status);
	}
	return cli__finish(worst);
}
