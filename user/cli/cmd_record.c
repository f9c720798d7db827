/* verbtrace record: records a command, running processes or the whole host. */
#include "cli/commands.h"
#include "cli/recording.h"

static const struct cli_option options[] = {
	{ 'p', "pid", "PID[,PID]", "record running processes and their descendants",
	  .parse = recording__parse_pid },
	{ 'a', "all", NULL, "record every process", .flag = &asked_recording.workload.all },
	{ 0 },
};

static int run(int argc, char **argv)
{
	return recording__take_target(&record_command, cli__parse(&record_command, argc, argv)) ?:
		       recording__run(&asked_recording);
}

const struct command record_command = {
	.name = "record",
	.summary = "Record the RDMA calls of a command, running processes or the whole host",
	.usage = "[OPTION]... (-- CMD... | -p PID[,PID]... | -a)",
	.options = options,
	.shared_options = recording_options,
	.example = "sudo verbtrace record -- rdmatest qedr-create-qp-einval",
	.runs_command = true,
	.run = run,
};
