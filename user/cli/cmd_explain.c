/* verbtrace explain: the exact check, the cause and a tested fix for a failure. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/faults.h"
#include "cli/recording.h"
#include "diagnosis/summary/selection.h"
#include "recording/trace/reader.h"
#include "render/report.h"
#include "reproduction/experiment/investigate.h"
#include "reproduction/experiment/origin.h"
#include "reproduction/experiment/replay.h"
#include "util/error.h"
#include "util/output.h"
#include "util/scratch.h"

enum {
	OPTION_JSON = CLI_LONG_ONLY,
	OPTION_CALL,
	OPTION_ALL,
	OPTION_DEBUG_DIR,
	OPTION_ALLOW_FAULTS,
};

static const struct cli_option options[] = {
	{ OPTION_CALL, "call", "SEQ", "this call or event, not the first failure" },
	{ OPTION_ALL, "all", NULL, "each distinct failure" },
	{ OPTION_JSON, "json", NULL, "JSON Lines" },
	{ OPTION_DEBUG_DIR, "debug-dir", "DIR", "look here first for debug info and source" },
	{ 'o', "output", "OUT", "save the recording with the answers added" },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits" },
	{ OPTION_ALLOW_FAULTS, "allow-faults", NULL, "inject the faults of SCENARIO" },
	{ 0 },
};

struct request {
	uint64_t seq;
	bool all;
	bool json;
	bool allow_faults;
	const char *output;
	struct workload program;
	struct investigation investigation;
};

static int take_option(struct request *request, int key)
{
	if (key == OPTION_CALL)
		request->seq = cli__call_number(&explain_command, optarg);
	if (key == OPTION_DEBUG_DIR && !g_file_test(optarg, G_FILE_TEST_IS_DIR))
		return cli__usage_error(&explain_command, "--debug-dir: %s is not a directory",
					optarg);
	if (key == OPTION_DEBUG_DIR)
		request->investigation.debug_dir = optarg;
	if (key == 'o')
		request->output = optarg;
	if (key == 'u')
		request->program.user = optarg;
	request->all |= key == OPTION_ALL;
	request->json |= key == OPTION_JSON;
	request->allow_faults |= key == OPTION_ALLOW_FAULTS;
	return 0;
}

/* Options may follow the files, but nothing after "--" is ours. Returns CMD, or NULL. */
static char **split_command(int *argc, char **argv)
{
	for (int i = 1; i < *argc; i++) {
		if (g_str_equal(argv[i], "--")) {
			argv[i] = NULL;
			*argc = i;
			return argv + i + 1;
		}
	}
	return NULL;
}

static int parse(struct request *request, int argc, char **argv)
{
	request->program.argv = split_command(&argc, argv);
	for (int key; (key = cli__next_option(&explain_command, argc, argv)) != -1;)
		if (take_option(request, key))
			return EXIT_TROUBLE;
	if (request->program.argv && (!*request->program.argv || argv[optind]))
		return cli__usage_error(&explain_command,
					"give either files or a command after --");
	if (request->program.user && !request->program.argv)
		return cli__usage_error(&explain_command, "--user needs a command after --");
	if (request->seq && request->all)
		return cli__usage_error(&explain_command, "give either --call or --all");
	for (const char *const *path = cli__recordings(argv);
	     request->output && !request->program.argv && *path; path++)
		if (output__same_file(*path, request->output))
			return cli__usage_error(&explain_command,
						"-o %s would alter the input; name another file",
						request->output);
	return 0;
}

static int explain_recordings(struct request *request, const char *const *paths)
{
	summary_autoptr *summary = NULL;
	g_autoptr(GPtrArray) chosen = NULL;

	if (summary__read_to_explain(&summary, paths, request->seq) ||
	    selection__choose(&chosen, summary, request->seq, request->all))
		return cli__fail();
	if (!chosen->len)
		cli__say(
			"nothing failed in %" PRIu64 " calls%s", summary->calls,
			summary->recovered ?
				", but for what the program recovered from (see 'verbtrace report --failed')" :
				"");
	for (guint i = 0; i < chosen->len; i++) {
		const struct failure_group *group = chosen->pdata[i];

		if (group->first->call.err || event__is_injected(group->first))
			investigation__explain(&request->investigation, group);
		report__print_explanation(stdout, summary, group, request->json);
	}
	if (summary->lost)
		cli__say("%" PRIu64 " events were lost, so an earlier failure may be missing",
			 summary->lost);
	if (!request->seq && chosen->len && summary->groups->len > chosen->len)
		cli__say("other kinds of failure: %u (--all explains each, --call SEQ one)",
			 summary->groups->len - chosen->len);
	return request->output && selection__save(chosen, summary, request->output) ? cli__fail() :
										      0;
}

static int record_program(struct request *request, struct recording_options *recording)
{
	int status;

	request->program.stdout_to_stderr = request->json;
	recording->library = true;
	if (recording__make(recording, &request->program, NULL, &status))
		return cli__fail();
	/* A second run must not read the user's input, or say everything twice. */
	request->program.quiet = true;
	request->investigation.program = &request->program;
	return status == 126 || status == 127 ? EXIT_TROUBLE : 0;
}

/* Where the run ends early, whatever failed before that is not the scenario's failure. */
static int require_needs(const struct scenario *scenario, const struct outcome *outcomes)
{
	for (unsigned i = 0; i < scenario->steps->len; i++) {
		if (outcomes[i].state == STEP_UNMET) {
			cli__say("%s:%u: %s", scenario->source, scenario__step(scenario, i)->line,
				 outcomes[i].text);
			return EXIT_TROUBLE;
		}
	}
	return 0;
}

static int record_scenario(const struct request *request, const struct scenario *scenario,
			   const struct recording_options *recording)
{
	struct instrument *faults[2] = { 0 };
	struct injector *injector;
	struct workload workload;
	struct replay *replay;
	int status;

	if (faults__prepare(&injector, scenario, request->allow_faults))
		return cli__fail();
	faults[0] = injector ? injector__instrument(injector) : NULL;
	replay = replay__new(scenario, NULL);
	workload = replay__workload(replay);
	status = recording__run(recording, &workload, faults);
	if (status != EXIT_TROUBLE)
		status = require_needs(scenario, replay__outcomes(replay));
	replay__free(replay);
	if (injector)
		injector__free(injector);
	return status;
}

/* Records the program, or @scenario if that is not NULL, and explains the recording. */
static int explain_run(struct request *request, const struct scenario *scenario)
{
	struct recording_options recording = { .no_summary = true };
	scratch_auto *directory = scratch__new();
	g_autofree char *path = NULL;
	int status;

	if (!directory || recorder__open(&request->investigation.recorder))
		return cli__fail();
	path = g_build_filename(directory, DEFAULT_RECORDING, NULL);
	recording.output = path;
	recording.recorder = request->investigation.recorder;
	/* Where live origins are slow to arm, the search for the check finds the origin too. */
	recording.origin = origin__live_is_quick() ? ORIGIN_LIVE : ORIGIN_OFF;
	status = scenario ? record_scenario(request, scenario, &recording) :
			    record_program(request, &recording);
	return status ? status : explain_recordings(request, (const char *[]){ path, NULL });
}

static int explain(struct request *request, char **argv)
{
	scenario_autofree struct scenario *scenario = NULL;
	const char *const *paths = cli__recordings(argv);

	if (request->program.argv)
		return explain_run(request, NULL);
	if (!argv[optind] || paths[1] || trace__is_recording(paths[0]))
		return explain_recordings(request, paths);
	return scenario__load(&scenario, paths[0]) ? cli__fail() : explain_run(request, scenario);
}

static int run(int argc, char **argv)
{
	struct request request = { 0 };
	output_claim_auto *claim = NULL;
	int status = parse(&request, argc, argv);

	if (!status && request.output && output__claim(&claim, request.output))
		status = cli__fail();
	if (!status)
		status = explain(&request, argv);
	investigation__end(&request.investigation);
	return status;
}

const struct command explain_command = {
	.name = "explain",
	.summary = "Name the exact check, its values, the cause and a fix",
	.usage = "[OPTION]... [SCENARIO | FILE... | -- CMD...]",
	.options = options,
	.example = "sudo verbtrace explain -o answered.data verbtrace.data",
	.run = run,
};
