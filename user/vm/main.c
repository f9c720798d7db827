/* verbtrace-vm: runs a command as root in a throwaway guest that has an RDMA device. */
#include <errno.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/error.h"
#include "vm/agent.h"
#include "vm/guest.h"
#include "vm/mlx5/model.h"
#include "vm/run.h"
#include "vm/stop.h"

#define MIN_MEMORY_MIB 512
#define MAX_MEMORY_MIB (1024 * 1024)
#define MAX_CPUS 255

enum {
	KEY_KERNEL = CLI_LONG_ONLY,
	KEY_DEVICE,
	KEY_FIRMWARE_ERROR,
	KEY_DEBUGINFO,
	KEY_MODULE,
	KEY_TIMEOUT,
	KEY_ICOUNT,
	KEY_SIW,
	KEY_BOND,
	KEY_PAIR,
	KEY_LOSS,
	KEY_MEMORY,
	KEY_CPUS,
	KEY_COLD,
	KEY_CONSOLE,
};

static const struct cli_option option_table[] = {
	{ KEY_KERNEL, "kernel", "KERNEL", "Debian's 6.1 or 6.12 (the default), or a built TREE" },
	{ KEY_DEVICE, "device", "KIND",
	  "rxe (the default), mlx5, mlx5-ib, mlx4, mlx4-sriov, qedr, qedr-iwarp or hfi1" },
	{ KEY_FIRMWARE_ERROR, "firmware-error", "COMMAND:STATUS:SYNDROME",
	  "make mlx5's firmware refuse that command for programs; may repeat" },
	{ KEY_DEBUGINFO, "debuginfo", NULL, "make the kernel's DWARF findable in the guest" },
	{ KEY_MODULE, "module", "FILE.ko", "load it in place of the stock module; may repeat" },
	{ KEY_TIMEOUT, "timeout", "SECONDS", "stop the guest after this long (default 3600)" },
	{ KEY_ICOUNT, "icount", NULL, "make the clock count instructions, on one CPU" },
	{ KEY_SIW, "siw", NULL, "add a soft-iWARP device, siw0" },
	{ KEY_BOND, "bond", NULL,
	  "put the device's Ethernet port under an active-backup bond, bond0" },
	{ KEY_PAIR, "pair", NULL, "run CMD in two linked guests, 192.0.2.1 and 192.0.2.2" },
	{ KEY_LOSS, "loss", "PERCENT", "with --pair, drop this share of the packets" },
	{ KEY_MEMORY, "memory", "MIB", "the guest's memory (default 2048)" },
	{ KEY_CPUS, "cpus", "COUNT", "the guest's processors (default 2)" },
	{ KEY_COLD, "cold", NULL, "boot the kernel instead of restoring a snapshot" },
	{ KEY_CONSOLE, "console", NULL, "show the guest's console on stderr as it runs" },
	{ 0 },
};

static const struct command vm_command = {
	.summary = "Run CMD as root in a throwaway guest that has an RDMA device",
	.usage = "[OPTION]... -- CMD...",
	.options = option_table,
	.example =
		"verbtrace-vm --device qedr-iwarp -- verbtrace explain -- rdmatest qedr-iwarp-inline",
	.runs_command = true,
};

static unsigned int number_argument(const char *option, unsigned int min, unsigned int max)
{
	guint64 number;

	if (!g_ascii_string_to_unsigned(optarg, 10, min, max, &number, NULL))
		exit(cli__usage_error(&vm_command, "--%s takes a number from %u to %u, not '%s'",
				      option, min, max, optarg));
	return number;
}

static double percent_argument(void)
{
	char *end;
	double percent = g_ascii_strtod(optarg, &end);

	if (end == optarg || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		exit(cli__usage_error(&vm_command, "--loss takes 0 to 100, not '%s'", optarg));
	return percent;
}

static int add_firmware_error(struct vm_options *options)
{
	struct mlx5_refusal refusal;
	int err = mlx5_refusal__parse(optarg, &refusal);

	if (err)
		return fail_context(err, "--firmware-error");
	g_array_append_val(options->firmware_errors, refusal);
	return 0;
}

static int take_option(struct vm_options *options, int key)
{
	options->debuginfo |= key == KEY_DEBUGINFO;
	options->icount |= key == KEY_ICOUNT;
	options->siw |= key == KEY_SIW;
	options->bond |= key == KEY_BOND;
	options->pair |= key == KEY_PAIR;
	options->cold |= key == KEY_COLD;
	options->console |= key == KEY_CONSOLE;
	if (key == KEY_KERNEL)
		options->kernel = optarg;
	else if (key == KEY_DEVICE)
		return vm_device__find(optarg, &options->device);
	else if (key == KEY_FIRMWARE_ERROR)
		return add_firmware_error(options);
	else if (key == KEY_MODULE)
		g_ptr_array_add(options->modules, optarg);
	else if (key == KEY_TIMEOUT)
		options->timeout_s = number_argument("timeout", 1, INT_MAX);
	else if (key == KEY_MEMORY)
		options->memory_mib = number_argument("memory", MIN_MEMORY_MIB, MAX_MEMORY_MIB);
	else if (key == KEY_CPUS)
		options->cpus = number_argument("cpus", 1, MAX_CPUS);
	else if (key == KEY_LOSS)
		options->loss_percent = percent_argument();
	return 0;
}

static int check_combination(const struct vm_options *options)
{
	const struct vm_device *device = options->device;

	if (options->loss_percent > 0 && !options->pair)
		return fail(-EINVAL, "--loss needs --pair");
	if (options->firmware_errors->len && device->backing != DEVICE_MLX5_MODEL)
		return fail(-EINVAL, "--firmware-error needs --device mlx5 or mlx5-ib");
	if (options->bond && options->pair)
		return fail(-EINVAL, "--bond and --pair exclude each other");
	if (options->pair && device->backing != DEVICE_SOFTWARE)
		return fail(-EINVAL,
			    "--pair needs --device rxe: the model under %s moves no packets",
			    device->kind);
	if ((options->bond || options->siw) && !device->ethernet)
		return fail(-EINVAL, "--%s needs an Ethernet port, and --device %s has none",
			    options->bond ? "bond" : "siw", device->kind);
	return 0;
}

/* A process for each guest. The status is the first guest's, unless that is 0. */
static int run_pair(struct machine *machine)
{
	int network[2], partners[2], status, second_status = 0;
	pid_t second;
	bool first;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, network) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, partners) || (second = fork()) < 0) {
		fail_errno(-errno, "cannot start a second guest");
		return cli__fail();
	}
	first = second != 0;
	if (!first)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	close(network[!first]);
	close(partners[!first]);
	machine->network = network[first];
	status = guest__run(machine, first ? 1 : 2, partners[first]);
	if (!first)
		_exit(status);
	close(partners[first]);
	if (stop__reason())
		kill(second, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(second, &second_status, 0));
	return status ?: WIFEXITED(second_status) ? WEXITSTATUS(second_status) : EXIT_TROUBLE;
}

static int run(const struct vm_options *options)
{
	g_autofree char *share = getcwd(NULL, 0);
	g_autofree char *directory = NULL;
	struct machine machine = { options, .share = share, .network = -1 };
	int status;

	if (!share) {
		fail_errno(-errno, "cannot find the current directory");
		return cli__fail();
	}
	if (!strcmp(share, "/"))
		notice("the current directory is /, which is not shared: what CMD writes is lost");
	stop__init();
	if (run__prepare(options, share, &directory) || machine__fit_device(&machine)) {
		status = guest__trouble();
	} else {
		machine.run_directory = directory;
		status = options->pair ? run_pair(&machine) : guest__run(&machine, 1, -1);
	}
	if (directory)
		run__remove(directory);
	return status;
}

/* A closed standard stream would be taken by one of our sockets. */
static void open_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

int main(int argc, char **argv)
{
	g_autoptr(GPtrArray) modules = g_ptr_array_new();
	g_autoptr(GArray) firmware_errors = g_array_new(FALSE, FALSE, sizeof(struct mlx5_refusal));
	struct vm_options options = {
		.kernel = "6.12",
		.modules = modules,
		.firmware_errors = firmware_errors,
		.timeout_s = 3600,
		.memory_mib = 2048,
		.cpus = 2,
	};
	int key, err = vm_device__find("rxe", &options.device);

	cli__init("verbtrace-vm");
	open_standard_streams();
	if (argc == 4 && !strcmp(argv[1], AGENT_ARGUMENT)) {
		agent__run(argv[2], argv[3]);
		return cli__fail();
	}
	while (!err && (key = cli__next_option(&vm_command, argc, argv)) != -1)
		err = take_option(&options, key);
	if (err || check_combination(&options))
		return cli__usage_error(&vm_command, "%s", error__text());
	if (optind == argc)
		return cli__usage_error(&vm_command, "give a command to run");
	options.command = argv + optind;
	return run(&options);
}
