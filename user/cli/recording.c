/* The options and the flow that every command that makes a recording shares. */
#include "cli/recording.h"

#include <stdlib.h>
#include <unistd.h>

#include "recording/probes/async_failures.h"
#include "recording/probes/watcher.h"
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

/* The place of @value among three @choices. Exits on a usage error. */
static int parse_choice(const struct command *command, const char *option,
			const char *const *choices, const char *value)
{
	for (int i = 0; i < 3; i++)
		if (!strcmp(value, choices[i]))
			return i;
	exit(cli__usage_error(command, "%s takes %s, %s or %s, not '%s'", option, choices[0],
			      choices[1], choices[2], value));
}

void recording__take_option(struct recording_options *options, const struct command *command,
			    int key, const char *value)
{
	switch (key) {
	case 'o':
		options->output = value;
		break;
	case 'u':
		options->user = value;
		break;
	case RECORDING_KEY_ORIGIN:
		options->origin = ORIGIN_LIVE + parse_choice(command, "--origin",
							     origin_modes + ORIGIN_LIVE, value);
		break;
	case RECORDING_KEY_DATA_PATH:
		options->data_path = true;
		break;
	case RECORDING_KEY_LIBRARY:
		options->library = true;
		break;
	case RECORDING_KEY_NO_DRIVER_HOOKS:
		options->no_driver_hooks = true;
		break;
	case RECORDING_KEY_HOOKS:
		options->hooks = parse_choice(command, "--hooks", hook_kinds, value);
		break;
	case RECORDING_KEY_FLIGHT:
		if (!text__parse_size(value, &options->flight_bytes) || !options->flight_bytes)
			exit(cli__usage_error(
				command, "--flight takes a size such as 64M, not '%s'", value));
		break;
	default:
		g_assert_not_reached();
	}
}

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

static int record(struct recorder *recorder, const struct recording_options *options,
		  const struct workload *workload, struct instrument *const *extra,
		  struct instrument *origins, const char *path, struct run_result *result)
{
	g_autoptr(GPtrArray) instruments = g_ptr_array_new();
	struct instrument announcer = { .on_start = announce };
	g_autofree struct instrument *watcher = watcher__new(origins);
	g_autofree struct instrument *failures =
		async_failures__new(&(struct async_failure_options){
			.data_path = options->data_path,
			.library = options->library,
			.no_driver_hooks = options->no_driver_hooks,
			.pid = workload->pid,
			.all = workload->all,
		});

	g_ptr_array_add(instruments, watcher);
	if (origins)
		g_ptr_array_add(instruments, origins);
	g_ptr_array_add(instruments, failures);
	while (extra && *extra)
		g_ptr_array_add(instruments, *extra++);
	if (workload->pid || workload->all)
		g_ptr_array_add(instruments, &announcer);
	g_ptr_array_add(instruments, NULL);
	return recorder__run(recorder, workload, (struct instrument **)instruments->pdata, path,
			     result);
}

/* A replay issues calls that the user did not ask for, which is fair only after running CMD. */
static enum origin_mode choose_origin(enum origin_mode asked, const struct workload *workload)
{
	if (asked != ORIGIN_DEFAULT)
		return asked;
	if (origin__live_is_quick())
		return ORIGIN_LIVE;
	if (!workload->pid && !workload->all)
		return ORIGIN_REPLAY;
	cli__say("no origins: this kernel has no multi-kprobes (ask with --origin=live or replay)");
	return ORIGIN_OFF;
}

static int record_with_origins(struct recorder *recorder, const struct recording_options *options,
			       struct workload *workload, struct instrument *const *extra,
			       const char *path, struct run_result *result)
{
	enum origin_mode mode = choose_origin(options->origin, workload);
	struct instrument *live = NULL;
	bool replay = mode == ORIGIN_REPLAY;
	int err;

	/* After a panic there is no chance to say it. */
	if (mode == ORIGIN_LIVE && (workload->pid || workload->all))
		cli__say(
			"live origins garble the kernel's backtraces of RDMA calls while they are armed (--origin=off avoids that)");
	if (mode == ORIGIN_LIVE)
		live = origin__new_live(options->origin == ORIGIN_LIVE);
	workload->origin_mode = origin_modes[mode];
	err = record(recorder, options, workload, extra, live, path, result);
	if (live && !workload->pid && !workload->all)
		replay = origin__missed_calls(live);
	origin__free(live);
	if (!err && replay && !output__is_stream(path))
		err = experiment__annotate_origins(recorder, path);
	return err;
}

int recording__make(const struct recording_options *options, const struct workload *workload,
		    struct instrument *const *extra, int *status)
{
	g_autofree char *path = expand_path(options->output ?: DEFAULT_RECORDING);
	output_claim_auto *claim = NULL;
	struct workload chosen = *workload;
	struct recorder *recorder = options->recorder;
	struct run_result result = { 0 };
	/* It comes first, since a rival may be done by the time that the hooks have loaded. */
	int err = output__claim(&claim, path);

	if (!err && !recorder)
		err = recorder__open_with(&recorder, options->hooks);
	if (err)
		return err;
	chosen.flight_bytes = options->flight_bytes;
	chosen.user = options->user ?: workload->user;
	err = record_with_origins(recorder, options, &chosen, extra, path, &result);
	if (!err && !options->no_summary && !output__is_stream(path))
		err = overview__print_recording(
			stderr, path, result.status && !result.signal && !options->library);
	if (!options->recorder)
		recorder__close(recorder);
	*status = result.status;
	return err;
}

int recording__run(const struct recording_options *options, const struct workload *workload,
		   struct instrument *const *extra)
{
	int status;

	return recording__make(options, workload, extra, &status) ? cli__fail() : status;
}
