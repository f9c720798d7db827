/* verbtrace explain: the exact check, the cause and a tested fix for a failure. */
#include <errno.h>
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
#include "reproduction/tree/search.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/output.h"
#include "util/scratch.h"

/* Long enough for a wait of unknown cause to count as a hang. */
#define WATCH_TIME (4 * NS_PER_S)

static uint64_t seq;
static bool all, json, with_path, allow_faults;
static const char *output;
static struct workload program;
static struct investigation investigation;

static const struct cli_option options[] = {
	{ 0, "call", "SEQ", "this call or event, not the first failure", .seq = &seq },
	{ 0, "all", NULL, "each distinct failure", .flag = &all },
	{ 0, "path", NULL, "also the kernel functions that the call entered, even if it succeeded",
	  .flag = &with_path },
	{ 0, "json", NULL, "JSON Lines", .flag = &json },
	{ 0, "debug-dir", "DIR", "look here first for debug info and source",
	  .text = &investigation.debug_dir },
	{ 'p', "pid", "PID", "say what this running process is waiting for",
	  .parse = recording__parse_pid },
	{ 'o', "output", "OUT", "save the recording with the answers added", .text = &output },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits",
	  .text = &program.user },
	{ 0, "kernel-users", NULL,
	  "also explain the kernel's own users' failures that CMD did not cause",
	  .flag = &asked_recording.kernel_users },
	{ 0, "allow-faults", NULL, "inject the faults of SCENARIO", .flag = &allow_faults },
	MAY_CRASH_OPTION,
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
	if (program.pid && asked_recording.workload.trees->len > 1)
		return cli__usage_error(&explain_command, "-p takes one process");
	if (program.user && !program.argv)
		return cli__usage_error(&explain_command, "--user needs a command after --");
	if (program.pid && with_path)
		return cli__usage_error(&explain_command,
					"--path runs a call again, which -p never does");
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

/* The user asked about CMD, and the kernel's own users have troubles of their own. */
static void set_background_aside(GPtrArray *chosen, struct summary *summary)
{
	const struct event *lead = summary__lead(summary);

	if (!summary__is_aside(summary))
		return;
	cli__say("%s had a failure in the background meanwhile (--kernel-users explains it)",
		 lead->consumer);
	g_ptr_array_set_size(chosen, 0);
	while ((lead = summary__lead(summary)))
		g_ptr_array_remove_index(summary->groups, 0);
	summary->calls -= summary->background;
}

/* Where nothing failed, --path shows the last call: a scenario ends with the one that matters. */
static int fall_back_on_last_call(const char *const *paths, struct summary **summary)
{
	int err = selection__find_last_call(*paths, &seq);

	if (err)
		return err;
	if (!seq)
		return fail(-ENOENT, "the recording has no call to show the path of");
	cli__say("no failure was recorded, so this is the last call that destroys nothing "
		 "(--call SEQ chooses another)");
	summary__clear(summary);
	return investigation__read(summary, paths, seq);
}

static int read_and_choose(const char *const *paths, struct summary **summary, GPtrArray **chosen)
{
	int err = investigation__read(summary, paths, seq);

	if (!err && (!with_path || !seq))
		err = selection__choose(chosen, *summary, seq, all);
	if (!err && investigation.program && !asked_recording.kernel_users && !seq && !all)
		set_background_aside(*chosen, *summary);
	if (err || !with_path || (!seq && (*chosen)->len))
		return err;
	g_clear_pointer(chosen, g_ptr_array_unref);
	err = seq ? 0 : fall_back_on_last_call(paths, summary);
	return err ?: selection__choose_any(chosen, *summary, seq);
}

static bool is_call(const struct failure_group *group)
{
	return group->first->kind == EVENT_CALL || group->first->shortfalls;
}

/* Adds to @saved the calls that get a path only so that `diff` can compare them. */
static int find_paths(struct tree_search *search, const GPtrArray *chosen, const char *path,
		      GPtrArray *saved)
{
	bool any_call = false;
	int status = 0;

	for_each_pointer(const struct failure_group, group, chosen)
		any_call |= is_call(group);
	for_each_pointer(const struct failure_group, group, chosen)
		if ((is_call(group) || !any_call) && tree_search__add(search, group))
			status = cli__fail();
	if ((output && tree_search__add_rest(search, path, saved)) || tree_search__run(search))
		return cli__fail();
	return status;
}

/* @scenario is what they were just recorded from, or NULL. */
static int explain_recordings(const char *const *paths, const struct scenario *scenario)
{
	summary_autoptr *summary = NULL;
	tree_search_auto *search = NULL;
	g_autoptr(GPtrArray) saved = NULL;
	int status = 0;
	g_autoptr(GPtrArray) chosen = NULL;
	text_writer_auto writer = text_writer__for(json ? stderr : stdout);

	if (read_and_choose(paths, &summary, &chosen))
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

		if ((group->slice && (group->first->failed || !with_path)) ||
		    event__is_injected(group->first))
			investigation__explain(&investigation, group);
		if (!with_path)
			report__print_explanation(stdout, summary, group, json, false);
	}
	saved = g_ptr_array_copy(chosen, NULL, NULL);
	if (with_path) {
		search = tree_search__new(&investigation, scenario);
		status = find_paths(search, chosen, *paths, saved);
		for_each_pointer(const struct failure_group, group, chosen)
			report__print_explanation(stdout, summary, group, json, true);
	}
	if (summary->lost)
		cli__say("%" PRIu64 " events were lost, so an earlier failure may be missing",
			 summary->lost);
	if (!seq && chosen->len && summary->groups->len > chosen->len)
		cli__say("other kinds of failure: %u (--all explains each, --call SEQ one)",
			 summary->groups->len - chosen->len);
	return output && selection__save(saved, summary, output) ? cli__fail() : status;
}

static int record_program(struct recording *recording)
{
	int status;

	program.stdout_to_stderr = json;
	recording->workload = program;
	recording->probes.library = true;
	recording->kernel_users_if_possible = true;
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
	struct recording recording = { .kernel_users = asked_recording.kernel_users,
				       .no_summary = true };
	scratch_auto *directory = scratch__new();
	g_autofree char *path = NULL;
	int status;

	if (!directory || recorder__open(&investigation.recorder, HOOKS_AUTO))
		return cli__fail();
	recording.output = path = g_build_filename(directory, DEFAULT_RECORDING, NULL);
	recording.recorder = investigation.recorder;
	/* Where live origins are slow to arm, the search for the check finds the origin too. */
	recording.origin =
		origin__live_is_quick() || recording.kernel_users ? ORIGIN_LIVE : ORIGIN_OFF;
	status = scenario    ? record_scenario(&recording, scenario) :
		 program.pid ? record_running(&recording) :
			       record_program(&recording);
	return status ?: explain_recordings((const char *[]){ path, NULL }, scenario);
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
		return explain_recordings(cli__recordings(files), NULL);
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
