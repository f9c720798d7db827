/* verbtrace extract: a recording's failure as a scenario or a C program. */
#include <getopt.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/outcomes.h"
#include "reproduction/experiment/minimize.h"
#include "reproduction/extract/extract.h"
#include "reproduction/replay/program.h"
#include "util/output.h"

enum {
	KEY_ALLOW_REMOTE = CLI_LONG_ONLY,
	KEY_CALL,
	KEY_MINIMIZE,
	KEY_C,
	KEY_ALL,
};

struct request {
	struct extract_options extract;
	struct run_options run;
	const char *input;
	const char *output;
	bool minimize;
	bool c;
};

static void read_options(struct request *request, int argc, char **argv)
{
	int key;

	while ((key = cli__next_option(&extract_command, argc, argv)) != -1) {
		if (key == 'o')
			request->output = optarg;
		else if (key == 'd')
			request->run.device = optarg;
		else if (key == KEY_CALL)
			request->extract.seq = cli__call_number(&extract_command, optarg);
		request->run.allow_remote |= key == KEY_ALLOW_REMOTE;
		request->extract.whole |= key == KEY_ALL;
		request->minimize |= key == KEY_MINIMIZE;
		request->c |= key == KEY_C;
	}
	request->extract.real_peer = request->run.allow_remote;
	request->input = optind < argc ? argv[optind] : DEFAULT_RECORDING;
}

static void name_gaps(const struct scenario *scenario)
{
	for (unsigned i = 0; i < scenario->steps->len; i++)
		if (step__is(scenario__step(scenario, i), "unreplayable"))
			cli__say("cannot replay %s", scenario__step(scenario, i)->text);
}

static int run(int argc, char **argv)
{
	scenario_autofree struct scenario *scenario = NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	struct request request = { 0 };

	read_options(&request, argc, argv);
	if (argc - optind > 1)
		return cli__usage_error(&extract_command, "it takes one file");
	if (request.extract.whole && (request.extract.seq || request.minimize))
		return cli__usage_error(&extract_command,
					"--all goes with neither --call nor --minimize");
	if (scenario__open(&scenario, request.input, &request.extract) ||
	    (request.minimize && scenario__minimize(&scenario, &request.run)))
		return cli__fail();
	name_gaps(scenario);
	if (request.c)
		scenario__print_program(text, scenario);
	else
		scenario__print(text, scenario);
	if (!request.output || g_str_equal(request.output, "-"))
		fputs(text->str, stdout);
	else if (output__save(request.output, text->str, text->len, request.input))
		return cli__fail();
	return 0;
}

const struct command extract_command = {
	.name = "extract",
	.summary = "Turn a recording's failure into a scenario or a C program",
	.usage = "[OPTION]... [FILE | SCENARIO]",
	.options =
		(const struct cli_option[]){
			{ KEY_CALL, "call", "SEQ", "this call, not the first failure" },
			{ KEY_ALL, "all", NULL, "every call of the recording" },
			{ KEY_MINIMIZE, "minimize", NULL,
			  "replay it to drop what does not matter" },
			{ KEY_C, "c", NULL, "write a stand-alone C program" },
			{ 'o', "output", "OUT", "write OUT, not standard output" },
			RUN_OPTIONS(KEY_ALLOW_REMOTE),
			{ 0 },
		},
	.example = "verbtrace extract --minimize -o bug.scn",
	.run = run,
};
