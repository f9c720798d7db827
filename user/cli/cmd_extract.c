/* verbtrace extract: a recording's failure as a scenario or a C program. */
#include <stdio.h>

#include "cli/commands.h"
#include "cli/outcomes.h"
#include "reproduction/experiment/minimize.h"
#include "reproduction/extract/extract.h"
#include "reproduction/program/program.h"
#include "util/output.h"

static struct extract_options which;
static struct run_options run_options;
static const char *output;
static bool minimize, as_c;

static const struct cli_option options[] = {
	{ 0, "call", "SEQ", "this call, not the first failure", .seq = &which.seq },
	{ 0, "all", NULL, "every call of the recording", .flag = &which.whole },
	{ 0, "minimize", NULL, "replay it to drop what does not matter", .flag = &minimize },
	{ 0, "c", NULL, "write a stand-alone C program", .flag = &as_c },
	{ 'o', "output", "OUT", "write OUT, not standard output", .text = &output },
	RUN_OPTIONS(run_options),
	{ 0 },
};

static void name_gaps(const struct scenario *scenario)
{
	for_each_pointer(struct step, step, scenario->steps)
		if (step__is(step, "unreplayable"))
			cli__say("cannot replay %s", step->text);
}

static int run(int argc, char **argv)
{
	scenario_autofree struct scenario *scenario = NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	const char *const *input = cli__recordings(cli__parse(&extract_command, argc, argv));

	which.real_peer = run_options.allow_remote;
	if (input[1])
		return cli__usage_error(&extract_command, "it takes one file");
	if (which.whole && (which.seq || minimize))
		return cli__usage_error(&extract_command,
					"--all goes with neither --call nor --minimize");
	if (scenario__open(&scenario, *input, &which) ||
	    (minimize && scenario__minimize(&scenario, &run_options)))
		return cli__fail();
	name_gaps(scenario);
	if (as_c)
		scenario__print_program(text, scenario);
	else
		scenario__print(text, scenario);
	if (!output || g_str_equal(output, "-"))
		fputs(text->str, stdout);
	else if (output__save(output, text->str, text->len, *input))
		return cli__fail();
	return 0;
}

const struct command extract_command = {
	.name = "extract",
	.summary = "Turn a recording's failure into a scenario or a C program",
	.usage = "[OPTION]... [FILE | SCENARIO]",
	.options = options,
	.example = "verbtrace extract --minimize -o bug.scn",
	.run = run,
};
