/* verbtrace trace: prints calls and failures as they happen, or counts them for Prometheus. */
#include "cli/commands.h"
#include "cli/filtering.h"
#include "cli/recording.h"
#include "live/live.h"
#include "reproduction/experiment/origin.h"
#include "util/output.h"
#include "util/sysfs.h"

static bool json;
static const char *metrics;

static const struct cli_option options[] = {
	{ 'p', "pid", "PID[,PID]", "trace running processes and their descendants",
	  .parse = recording__parse_pid },
	{ 'a', "all", NULL, "trace every process", .flag = &asked_recording.workload.all },
	{ 0, "json", NULL, "JSON Lines; CMD's stdout goes to stderr", .flag = &json },
	{ 0, "metrics", "FILE", "print nothing, and keep Prometheus counters in FILE",
	  .text = &metrics },
	{ 0 },
};

static int check_usage(const struct recording *recording)
{
	const char *output = recording->output;

	if (json && metrics)
		return cli__usage_error(&trace_command, "give either --json or --metrics");
	if (!output && (recording->origin == ORIGIN_REPLAY || recording->workload.flight_bytes))
		return cli__usage_error(&trace_command,
					"--origin=replay and --flight need -o FILE");
	if (output && !metrics && output__same_file(output, "/dev/stdout") &&
	    !output__same_file(output, "/dev/null"))
		return cli__usage_error(&trace_command,
					"-o %s is where the lines go; name another file", output);
	if (output && metrics && g_str_equal(output, metrics))
		return cli__usage_error(&trace_command, "-o and --metrics need a file each");
	return 0;
}

/* Either may yet appear, so neither is an error. */
static void check_filter(void)
{
	g_auto(GStrv) devices = sysfs__list("/sys/class/infiniband");
	const char *cgroup = asked_filter.cgroup;

	filtering__check_devices(devices, "on this host");
	if (cgroup && !sysfs__exists("/sys/fs/cgroup%s/cgroup.controllers", cgroup) &&
	    !sysfs__exists("/sys/fs/cgroup/unified%s/cgroup.controllers", cgroup))
		cli__say("there is no cgroup %s in the version 2 hierarchy, so far", cgroup);
}

/* A replay comes too late for a line, and counters have no use for origins. */
static enum origin_mode default_origin(const struct recording *recording)
{
	if (metrics)
		return recording->output ? ORIGIN_DEFAULT : ORIGIN_OFF;
	return recording->workload.argv && !origin__live_is_quick() ? ORIGIN_LIVE : ORIGIN_DEFAULT;
}

static int run(int argc, char **argv)
{
	struct recording *recording = &asked_recording;
	int status =
		recording__take_target(&trace_command, cli__parse(&trace_command, argc, argv)) ?:
			check_usage(recording);
	struct display *display = NULL;

	if (status)
		return status;
	check_filter();
	if (metrics && metrics__new(&display, metrics))
		return cli__fail();
	recording->origin = recording->origin ?: default_origin(recording);
	recording->workload.stdout_to_stderr = json;
	recording->workload.viewer =
		live__new(display ?: printer__new(stdout, json), &asked_filter,
			  (struct live_options){ !metrics, !recording->output,
						 !recording->probes.no_driver_hooks &&
							 !recording->kernel_users });
	return recording__run(recording);
}

const struct command trace_command = {
	.name = "trace",
	.summary = "Print RDMA calls and failures as they happen",
	.usage = "[OPTION]... (-- CMD... | -p PID[,PID]... | -a)",
	.options = options,
	.shared_options = recording_options,
	.filter_options = filter_options,
	.example = "sudo verbtrace trace -a --failed",
	.runs_command = true,
	.run = run,
};
