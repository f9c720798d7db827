/* verbtrace record: records a command, a running process or the whole host. */
#include "cli/commands.h"
#include "cli/recording.h"

static const struct cli_option options[] = {
	{ 'p', "pid", "PID", "record a running process and what it starts",
	  .parse = recording__parse_pid },
	{ 'a', "all", NULL, "record every process", .flag = &asked_recording.workload.all },
	{ 0 },
};

static int run(int argc, char **argv)
{
	char **command = cli__parse(&record_command, argc, argv);
	struct workload *workload = &asked_recording.workload;

	workload->argv = *command ? command : NULL;
	if (!!workload->argv + !!workload->pid + workload->all != 1)
		return cli__usage_error(&record_command,
					"give exactly one of -- CMD, -p PID and -a");
	if (workload->user && !workload->argv)
		return cli__usage_error(&record_command, "--user needs a command to run");
	return recording__run(&asked_recording);
}

const struct command record_command = {
	.name = "record",
	.summary = "Record the RDMA calls of a command, a running process or the whole host",
	.usage = "[OPTION]... (-- CMD... | -p PID | -a)",
	.options = options,
	.shared_options = recording_options,
	.example = "sudo verbtrace record -- rdmatest qedr-create-qp-einval",
	.runs_command = true,
	.run = run,
};
