/* The options and the flow that every command that makes a recording shares. */
#include "cli/recording.h"

#include <errno.h>
#include <unistd.h>

#include "recording/probes/origin_probes.h"
#include "recording/probes/watcher.h"
#include "recording/watch/context.h"
#include "render/overview.h"
#include "reproduction/experiment/origin.h"
#include "util/error.h"
#include "util/output.h"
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

struct recording asked_recording;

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

int recording__parse_pid(const char *text)
{
	uint64_t pid;

	if (asked_recording.workload.pid)
		return fail(-EINVAL, "-p takes one process; 'record -a' records all");
	if (!text__parse_number(text, &pid) || !pid || pid > INT32_MAX)
		return fail(-EINVAL, "'%s' is not a process id", text);
	asked_recording.workload.pid = (pid_t)pid;
	return 0;
}

const struct cli_option recording_options[] = {
	{ 'o', "output", "FILE", "write FILE (%h: host name, %p: pid), not " DEFAULT_RECORDING,
	  .text = &asked_recording.output },
	{ 'u', "user", "USER", "run CMD as USER, with that user's groups and limits",
	  .text = &asked_recording.workload.user },
	{ 0, "origin", "HOW", "find where calls fail: live, replay or off", .parse = parse_origin },
	{ 0, "data-path", NULL, "also probe the data path, at a cost",
	  .flag = &asked_recording.probes.data_path },
	{ 0, "library", NULL, "also record what libibverbs itself refuses",
	  .flag = &asked_recording.probes.library },
	{ 0, "no-driver-hooks", NULL, "treat rxe and siw as hardware",
	  .flag = &asked_recording.probes.no_driver_hooks },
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
	if (pid)
		cli__say("recording process %d until it exits; Ctrl-C stops", pid);
	else
		cli__say("recording every process; Ctrl-C stops");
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
	struct instrument *wanted[] = { watcher,  origins,	     search,	regions,
					failures, recording->faults, &announcer };
	struct instrument *instruments[G_N_ELEMENTS(wanted) + 1] = { 0 };

	for (size_t i = 0, count = 0; i < G_N_ELEMENTS(wanted); i++)
		if (wanted[i])
			instruments[count++] = wanted[i];
	return recorder__run(recording->recorder, workload, instruments, recording->output, result);
}

/* A replay issues calls that the user did not ask for, which is fair only after running CMD. */
static enum origin_mode choose_origin(enum origin_mode asked, const struct workload *workload)
{
	if (asked != ORIGIN_DEFAULT)
		return asked;
	if (origin__live_is_quick())
		return ORIGIN_LIVE;
	if (!is_running(workload))
		return ORIGIN_REPLAY;
	cli__say("no origins: this kernel has no multi-kprobes (ask with --origin=live or replay)");
	return ORIGIN_OFF;
}

static int record_with_origins(struct recording *recording, struct run_result *result)
{
	enum origin_mode mode = choose_origin(recording->origin, &recording->workload);
	struct instrument *live = NULL;
	bool replay = mode == ORIGIN_REPLAY;
	int err;

	/* After a panic there is no chance to say it. */
	if (mode == ORIGIN_LIVE && is_running(&recording->workload))
		cli__say(
			"live origins garble the kernel's backtraces of RDMA calls while they are armed (--origin=off avoids that)");
	if (mode == ORIGIN_LIVE)
		live = origin_probes__new(ORIGIN_SEEN_LIVE, NULL, recording->origin == ORIGIN_LIVE);
	recording->workload.origin_mode = origin_modes[mode];
	err = record(recording, live, result);
	/* A replay can tell of calls whose driver had only just been loaded. */
	if (live && !is_running(&recording->workload))
		replay = origin_probes__missed_calls(live);
	origin_probes__free(live);
	if (!err && replay && !output__is_stream(recording->output))
		err = experiment__annotate_origins(recording->recorder, recording->output);
	return err;
}

int recording__make(const struct recording *recording, int *status)
{
	g_autofree char *path = expand_path(recording->output ?: DEFAULT_RECORDING);
	output_claim_auto *claim = NULL;
	struct recording settled = *recording;
	struct run_result result = { 0 };
	/* It comes first, since a rival may be done by the time that the hooks have loaded. */
	int err =
		output__claim(&claim, path) ?: recorder__open(&settled.recorder, recording->hooks);

	if (err)
		return err;
	settled.output = path;
	settled.probes.pid = recording->workload.pid;
	settled.probes.all = recording->workload.all;
	err = record_with_origins(&settled, &result);
	if (!err && !recording->no_summary && !output__is_stream(path))
		err = overview__print_recording(stderr, path);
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
