/* verbtrace record: records a command, a running process or the whole host. */
#include <getopt.h>

#include "cli/commands.h"
#include "cli/recording.h"
#include "util/text.h"

static int run(int argc, char **argv)
{
	struct recording_options options = { 0 };
	struct workload workload = { 0 };
	uint64_t pid;
	int key;

	while ((key = cli__next_option(&record_command, argc, argv)) != -1) {
		if (key == 'a')
			workload.all = true;
		else if (key != 'p')
			recording__take_option(&options, &record_command, key, optarg);
		else if (workload.pid)
			return cli__usage_error(&record_command,
						"-p takes one process; -a records all");
		else if (text__parse_number(optarg, &pid) && pid && pid <= INT32_MAX)
			workload.pid = (pid_t)pid;
		else
			return cli__usage_error(&record_command, "'%s' is not a process id",
						optarg);
	}
	if (optind < argc)
		workload.argv = argv + optind;
	if (!!workload.argv + !!workload.pid + workload.all != 1)
		return cli__usage_error(&record_command,
					"give exactly one of -- CMD, -p PID and -a");
	if (options.user && !workload.argv)
		return cli__usage_error(&record_command, "--user needs a command to run");
	return recording__run(&options, &workload, NULL);
}

const struct command record_command = {
	.name = "record",
	.summary = "Record the RDMA calls of a command, a running process or the whole host",
	.usage = "[OPTION]... (-- CMD... | -p PID | -a)",
	.options =
		(const struct cli_option[]){
			{ 'p', "pid", "PID", "record a running process and what it starts" },
			{ 'a', "all", NULL, "record every process" },
			RECORDING_OPTIONS,
			{ 0 },
		},
	.example = "sudo verbtrace record -- rdmatest qedr-create-qp-einval",
	.runs_command = true,
	.run = run,
};
