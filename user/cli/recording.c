/* The options and the flow that every command that makes a recording shares. */
#include "cli/recording.h"

#include <errno.h>
#include <unistd.h>

#include "recording/consumers/consumer_probes.h"
#include "recording/origins/origin_probes.h"
#include "recording/origins/short_runs.h"
#include "recording/probes/watcher.h"
#include "recording/watch/context.h"
#include "recording/watch/marker.h"
#include "render/overview.h"
#include "reproduction/experiment/origin.h"
#include "util/error.h"
#include "util/output.h"
#include "util/progress.h"
#include "util/text.h"

static const char *const origin_modes[] = {
	[ORIGIN_LIVE] = "live",
	[ORIGIN_REPLAY] = "replay",
	[ORIGIN_OFF] = "off",
};

static const char *const hook_kinds[] = {
	[HOOKS_AUTO] = "auto",
	[HOOKS_FENTRY] = "fentry",
	[HOOKS_KPROBES] = "kprobes",
};

struct recording asked_recording = { .workload.creation_sites = true };

/* The place of @value among three @choices. */
static int parse_choice(const char *option, const char *const *choices, const char *value)
{
	for (int i = 0; i < 3; i++)
		if (!strcmp(value, choices[i]))
			return i;
	return fail(-EINVAL, "%s takes %s, %s or %s, not '%s'", option, choices[0], choices[1],
		    choices[2], value);
}

static int parse_origin(const char *text)
{
	int choice = parse_choice("--origin", origin_modes + ORIGIN_LIVE, text);

	asked_recording.origin = ORIGIN_LIVE + choice;
	return MIN(choice, 0);
}

static int parse_hooks(const char *text)
{
	int choice = parse_choice("--hooks", hook_kinds, text);

	asked_recording.hooks = choice;
	return MIN(choice, 0);
}

static int parse_flight(const char *text)
{
	uint64_t *bytes = &asked_recording.workload.flight_bytes;

	if (!text__parse_size(text, bytes) || !*bytes)
		return fail(-EINVAL, "--flight takes a size such as 64M, not '%s'", text);
	return 0;
}

static int parse_mark(const char *text)
{
	if (asked_recording.marker)
		return fail(-EINVAL, "--mark takes one pattern; join several with '|'");
	return marker__new(&asked_recording.marker, text);
}

int recording__parse_pid(const char *text)
{
	struct workload *workload = &asked_recording.workload;
	/* pidof puts spaces between them, and pgrep newlines. */
	g_auto(GStrv) words = g_strsplit_set(*text ? text : ",", ", \n", -1);
	uint64_t pid;

	workload->trees = workload->trees ?: g_array_new(FALSE, FALSE, sizeof(pid_t));
	for (char **word = words; *word; word++) {
		if (!text__parse_number(*word, &pid) || !pid || pid > INT32_MAX)
			return fail(-EINVAL, "'%s' is not a process id", *word);
		g_array_append_vals(workload->trees, &(pid_t){ (pid_t)pid }, 1);
	}
	workload->pid = g_array_index(workload->trees, pid_t, 0);
	return 0;
}

int recording__take_target(const struct command *command, char **operands)
{
	struct workload *workload = &asked_recording.workload;

	workload->argv = *operands ? operands : NULL;
	if (!!workload->argv + !!workload->pid + workload->all != 1)
		return cli__usage_error(command, "give exactly one of -- CMD, -p PID and -a");
	if (workload->user && !workload->argv)
		return cli__usage_error(command, "--user needs a command to run");
	if (asked_recording.marker && !workload->argv)
		return cli__usage_error(command,
					"--mark needs a command to run, whose output it reads");
	return 0;
}

const struct cli_option recording_options[] = {
	{ 'o', "output", "FILE", "save the recording as FILE (%h: host name, %p: pid)",
	  .text = &asked_recording.output },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits",
	  .text = &asked_recording.workload.user },
	{ 0, "origin", "HOW", "find where calls fail: live, replay or off", .parse = parse_origin },
	{ 0, "data-path", NULL, "also probe the data path, at a cost",
	  .flag = &asked_recording.probes.data_path },
	{ 0, "library", NULL, "also record what libibverbs itself refuses",
	  .flag = &asked_recording.probes.library },
	{ 0, "kernel-users", NULL, "also record NVMe-oF, NFS and the kernel's other users",
	  .flag = &asked_recording.kernel_users },
	{ 0, "no-driver-hooks", NULL, "treat rxe and siw as hardware",
	  .flag = &asked_recording.probes.no_driver_hooks },
	{ 0, "mark", "REGEX", "start a section at each line of CMD's output that matches",
	  .parse = parse_mark },
	{ 0, "flight", "SIZE", "keep the file under SIZE, for long runs", .parse = parse_flight },
	{ 0, "hooks", "KIND", "auto (the default), fentry or kprobes", .parse = parse_hooks },
	{ 0 },
};

/* Each rank of a parallel job runs its own recorder, often in one shared directory. */
static char *expand_path(const char *pattern)
{
	GString *path = g_string_new(NULL);

	for (const char *at = pattern; *at; at++) {
		if (at[0] != '%' || !at[1] || !strchr("hp%", at[1]))
			g_string_append_c(path, *at);
		else if (*++at == 'h')
			g_string_append(path, g_get_host_name());
		else if (*at == 'p')
			g_string_append_printf(path, "%d", getpid());
		else
			g_string_append_c(path, '%');
	}
	return g_string_free(path, FALSE);
}

static void announce(struct instrument *self G_GNUC_UNUSED, pid_t pid)
{
	const char *doing = asked_recording.workload.viewer ? "tracing" : "recording";

	if (pid && asked_recording.workload.trees->len > 1)
		cli__say("%s %u processes and their descendants until those exit; Ctrl-C stops",
			 doing, asked_recording.workload.trees->len);
	else if (pid)
		cli__say("%s process %d until it exits, with its descendants; Ctrl-C stops", doing,
			 pid);
	else
		cli__say("%s every process; Ctrl-C stops", doing);
}

static bool is_running(const struct workload *workload)
{
	return workload->pid || workload->all;
}

static int record(const struct recording *recording, struct instrument *origins,
		  struct run_result *result)
{
	const struct workload *workload = &recording->workload;
	struct instrument announcer = { .on_start = is_running(workload) && !workload->timeout_ns ?
							    announce :
							    NULL };
	g_autofree struct instrument *watcher = watcher__new(origins);
	g_autofree struct instrument *failures = async_failures__new(&recording->probes);
	g_autofree struct instrument *search = device_search__new();
	g_autofree struct instrument *regions = region_watch__new();
	g_autofree struct instrument *consumers =
		recording->kernel_users || recording->kernel_users_if_possible ?
			consumer_probes__new(recording->kernel_users) :
			NULL;
	struct instrument *const *viewing =
		workload->viewer ? workload->viewer->instruments : (struct instrument *[2]){ 0 };
	struct instrument *wanted[] = { recording->marker, watcher,    origins,	  search,
					regions,	   failures,   consumers, recording->faults,
					viewing[0],	   viewing[1], &announcer };
	struct instrument *instruments[G_N_ELEMENTS(wanted) + 1] = { 0 };

	for (size_t i = 0, count = 0; i < G_N_ELEMENTS(wanted); i++)
		if (wanted[i])
			instruments[count++] = wanted[i];
	return recorder__run(recording->recorder, workload, instruments, recording->output, result);
}

static bool wants_live_origins(const struct recording *recording)
{
	if (recording->origin != ORIGIN_DEFAULT)
		return recording->origin == ORIGIN_LIVE;
	return origin__live_is_quick() || recording->kernel_users;
}

/*
 * A replay issues calls that the user did not ask for, which is fair only after running CMD. It
 * issues them as a program, so it cannot say where a kernel consumer's failed.
 */
static enum origin_mode choose_origin(const struct recording *recording)
{
	if (wants_live_origins(recording))
		return ORIGIN_LIVE;
	if (recording->origin != ORIGIN_DEFAULT)
		return recording->origin;
	if (!is_running(&recording->workload))
		return ORIGIN_REPLAY;
	cli__say("no origins: this kernel has no multi-kprobes (ask with --origin=live or replay)");
	return ORIGIN_OFF;
}

static bool is_readable(const char *output)
{
	return output && !output__is_stream(output);
}

/* rxe and siw serve a kernel consumer's I/O with the functions that serve a program's. */
static bool spares_messages(const struct recording *recording)
{
	return recording->kernel_users && !recording->probes.data_path;
}

static bool may_be_busy(const struct workload *workload)
{
	return workload->argv ? !short_runs__has(workload->argv) : is_running(workload);
}

static struct instrument *prepare_live_origins(const struct recording *recording)
{
	progress_auto *stage = progress__start("planning the probes");
	struct instrument *live =
		origin_probes__new(ORIGIN_SEEN_LIVE, NULL, recording->origin == ORIGIN_LIVE);

	if (spares_messages(recording))
		origin_probes__spare_messages(live);
	else
		origin_probes__use_exits(live, may_be_busy(&recording->workload));
	return live;
}

/* Takes @live. */
static int record_with_origins(struct recording *recording, struct instrument *live,
			       struct run_result *result)
{
	enum origin_mode mode = choose_origin(recording);
	struct viewer *viewer = recording->workload.viewer;
	bool replay = mode == ORIGIN_REPLAY;
	int err;

	/* After a panic there is no chance to say it. */
	if (mode == ORIGIN_LIVE && is_running(&recording->workload))
		cli__say(
			"live origins garble the kernel's backtraces of RDMA calls while they are armed (--origin=off avoids that)");
	recording->workload.origin_mode = origin_modes[mode];
	err = record(recording, live, result);
	/* A replay can tell of calls whose driver had only just been loaded. */
	if (live && !is_running(&recording->workload))
		replay = origin_probes__missed_calls(live);
	if (live && !err && recording->workload.argv)
		short_runs__note(recording->workload.argv, result->calls + result->doorbells,
				 result->duration_ns);
	origin_probes__free(live);
	if (viewer) {
		int view_err = viewer->close(viewer, result->interrupted);

		err = view_err ?: err;
	}
	if (!err && replay && is_readable(recording->output))
		err = experiment__annotate_origins(recording->recorder, recording->output);
	return err;
}

/* A count of 0 failures must not pass for a clean run. */
static void explain_silence(const struct workload *workload)
{
	if (is_running(workload))
		cli__say(
			"no RDMA call was made meanwhile: a program that has set up its connections posts and polls without the kernel (if it hangs, try 'verbtrace explain -p PID')");
	else
		cli__say(
			"the command and its descendants made no RDMA call (if a daemon or another host does its work, use -p or -a there)");
}

int recording__make(const struct recording *recording, int *status)
{
	bool saves = recording->output || !recording->workload.viewer;
	g_autofree char *path = saves ? expand_path(recording->output ?: DEFAULT_RECORDING) : NULL;
	output_claim_auto *claim = NULL;
	struct recording settled = *recording;
	struct run_result result = { 0 };
	/* It comes first, since a rival may be done by the time that the hooks have loaded. */
	int err = saves ? output__claim(&claim, path) : 0;
	struct instrument *live =
		!err && wants_live_origins(recording) ? prepare_live_origins(recording) : NULL;

	err = err ?: recorder__open(&settled.recorder, recording->hooks);
	if (err)
		origin_probes__free(live);
	if (err && recording->workload.viewer)
		recording->workload.viewer->close(recording->workload.viewer, false);
	if (err)
		return err;
	settled.output = path;
	settled.probes.spare_software = spares_messages(recording);
	settled.probes.running = is_running(&recording->workload);
	settled.probes.several = recording->workload.trees && recording->workload.trees->len > 1;
	err = record_with_origins(&settled, live, &result);
	if (!err && !recording->no_summary && is_readable(path))
		err = overview__print_recording(stderr, path);
	if (!err && !recording->no_summary && !result.calls && result.status != 126 &&
	    result.status != 127)
		explain_silence(&recording->workload);
	if (!recording->recorder)
		recorder__close(settled.recorder);
	*status = result.status;
	return err;
}

int recording__run(const struct recording *recording)
{
	int status;

	return recording__make(recording, &status) ? cli__fail() : status;
}
