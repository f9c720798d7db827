/* verbtrace explain: the exact check, the cause and a tested fix for a failure. */
#include <inttypes.h>

#include "cli/commands.h"
#include "cli/recording.h"
#include "diagnosis/summary/selection.h"
#include "recording/trace/reader.h"
#include "render/finding.h"
#include "render/report.h"
#include "reproduction/experiment/investigate.h"
#include "reproduction/experiment/origin.h"
#include "reproduction/experiment/replay.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/output.h"
#include "util/scratch.h"

/* Long enough for a wait of unknown cause to count as a hang. */
#define WATCH_TIME (4 * NS_PER_S)

static uint64_t seq;
static bool all, json, allow_faults;
static const char *output;
static struct workload program;
static struct investigation investigation;

static const struct cli_option options[] = {
	{ 0, "call", "SEQ", "this call or event, not the first failure", .seq = &seq },
	{ 0, "all", NULL, "each distinct failure", .flag = &all },
	{ 0, "json", NULL, "JSON Lines", .flag = &json },
	{ 0, "debug-dir", "DIR", "look here first for debug info and source",
	  .text = &investigation.debug_dir },
	{ 'p', "pid", "PID", "say what this running process is waiting for",
	  .parse = recording__parse_pid },
	{ 'o', "output", "OUT", "save the recording with the answers added", .text = &output },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits",
	  .text = &program.user },
	{ 0, "allow-faults", NULL, "inject the faults of SCENARIO", .flag = &allow_faults },
	{ 0 },
};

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

static int check_usage(char **files)
{
	if (investigation.debug_dir && !g_file_test(investigation.debug_dir, G_FILE_TEST_IS_DIR))
		return cli__usage_error(&explain_command, "--debug-dir: %s is not a directory",
					investigation.debug_dir);
	if (program.argv && (!*program.argv || *files))
		return cli__usage_error(&explain_command,
					"give either files or a command after --");
	if (program.pid && (program.argv || *files))
		return cli__usage_error(&explain_command, "-p takes no files and no command");
	if (program.user && !program.argv)
		return cli__usage_error(&explain_command, "--user needs a command after --");
	if (seq && all)
		return cli__usage_error(&explain_command, "give either --call or --all");
	for (const char *const *path = cli__recordings(files);
	     output && !program.argv && !program.pid && *path; path++)
		if (output__same_file(*path, output))
			return cli__usage_error(&explain_command,
						"-o %s would alter the input; name another file",
						output);
	return 0;
}

static int explain_recordings(const char *const *paths)
{
	summary_autoptr *summary = NULL;
	g_autoptr(GPtrArray) chosen = NULL;
	text_writer_auto writer = text_writer__for(json ? stderr : stdout);

	if (investigation__read(&summary, paths, seq) ||
	    selection__choose(&chosen, summary, seq, all))
		return cli__fail();
	finding__add_remark(&writer, summary->remark);
	text_writer__flush(&writer, json ? stderr : stdout);
	if (!chosen->len && !summary->remark)
		cli__say(
			"%s in %" PRIu64 " calls%s",
			summary->groups->len ? "the recording is incomplete, and holds no failure" :
					       "nothing failed",
			summary->calls,
			summary->recovered ?
				", but for what the program recovered from (see 'verbtrace report --failed')" :
				"");
	for (guint i = 0; i < chosen->len; i++) {
		const struct failure_group *group = chosen->pdata[i];

		if (group->slice || event__is_injected(group->first))
			investigation__explain(&investigation, group);
		report__print_explanation(stdout, summary, group, json);
	}
	if (summary->lost)
		cli__say("%" PRIu64 " events were lost, so an earlier failure may be missing",
			 summary->lost);
	if (!seq && chosen->len && summary->groups->len > chosen->len)
		cli__say("other kinds of failure: %u (--all explains each, --call SEQ one)",
			 summary->groups->len - chosen->len);
	return output && selection__save(chosen, summary, output) ? cli__fail() : 0;
}

static int record_program(struct recording *recording)
{
	int status;

	program.stdout_to_stderr = json;
	recording->workload = program;
	recording->probes.library = true;
	if (recording__make(recording, &status))
		return cli__fail();
	/* A second run must not read the user's input, or say everything twice. */
	program.quiet = true;
	investigation.program = &program;
	return status == 126 || status == 127 ? EXIT_TROUBLE : 0;
}

static int record_running(struct recording *recording)
{
	int status;

	recording->workload = (struct workload){ .pid = program.pid, .timeout_ns = WATCH_TIME };
	recording->origin = ORIGIN_OFF;
	recording->probes.hands_off = true;
	return recording__make(recording, &status) ? cli__fail() : 0;
}

static int record_scenario(struct recording *recording, const struct scenario *scenario)
{
	replay_autoptr *replay = replay__new(scenario, NULL);
	injector_autoptr *injector = NULL;
	int status;

	if (replay__prepare_faults(replay, allow_faults, &injector))
		return cli__fail();
	recording->workload = replay->workload;
	recording->faults = injector__instrument(injector);
	if (recording__make(recording, &status))
		return cli__fail();
	/* Where the run ends early, whatever failed before that is not the scenario's failure. */
	for (unsigned i = 0; i < scenario->steps->len; i++) {
		if (replay->outcomes[i].state == STEP_UNMET) {
			cli__say("%s:%u: %s", scenario->source, scenario__step(scenario, i)->line,
				 replay->outcomes[i].text);
			return EXIT_TROUBLE;
		}
	}
	return status == EXIT_TROUBLE ? status : 0;
}

/* Records the program, or @scenario if that is not NULL, and explains the recording. */
static int explain_run(const struct scenario *scenario)
{
	struct recording recording = { .no_summary = true };
	scratch_auto *directory = scratch__new();
	g_autofree char *path = NULL;
	int status;

	if (!directory || recorder__open(&investigation.recorder, HOOKS_AUTO))
		return cli__fail();
	recording.output = path = g_build_filename(directory, DEFAULT_RECORDING, NULL);
	recording.recorder = investigation.recorder;
	/* Where live origins are slow to arm, the search for the check finds the origin too. */
	recording.origin = origin__live_is_quick() ? ORIGIN_LIVE : ORIGIN_OFF;
	status = scenario    ? record_scenario(&recording, scenario) :
		 program.pid ? record_running(&recording) :
			       record_program(&recording);
	return status ?: explain_recordings((const char *[]){ path, NULL });
}

static int explain(char **files)
{
	scenario_autofree struct scenario *scenario = NULL;
	output_claim_auto *claim = NULL;

	if (output && output__claim(&claim, output))
		return cli__fail();
	if (program.argv || program.pid)
		return explain_run(NULL);
	if (!files[0] || files[1] || trace__is_recording(files[0]))
		return explain_recordings(cli__recordings(files));
	return scenario__load(&scenario, files[0]) ? cli__fail() : explain_run(scenario);
}

static int run(int argc, char **argv)
{
	char **files;
	int status;

	program.argv = split_command(&argc, argv);
	files = cli__parse(&explain_command, argc, argv);
	program.pid = asked_recording.workload.pid;
	status = check_usage(files) ?: explain(files);
	recorder__close(investigation.recorder);
	return status;
}

const struct command explain_command = {
	.name = "explain",
	.summary = "Name the exact check, its values, the cause and a fix",
	.usage = "[OPTION]... [SCENARIO | FILE... | -p PID | -- CMD...]",
	.options = options,
	.example = "sudo verbtrace explain -o answered.data verbtrace.data",
	.run = run,
};
