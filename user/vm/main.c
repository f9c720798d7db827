/* verbtrace-vm: runs a command as root in a throwaway guest that has an RDMA device. */
#include <errno.h>
#include <fcntl.h>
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
#include "vm/like.h"
#include "vm/mlx5/model.h"
#include "vm/run.h"
#include "vm/stop.h"

#define MIN_MEMORY_MIB 512
#define MAX_MEMORY_MIB (1024 * 1024)
#define MAX_CPUS 255

static struct vm_options asked = {
	.kernel = "6.12", .timeout_s = 3600, .memory_mib = 2048, .cpus = 2
};

static int parse_number(const char *option, const char *text, unsigned int min, unsigned int max,
			unsigned int *result)
{
	guint64 number;

	if (!g_ascii_string_to_unsigned(text, 10, min, max, &number, NULL))
		return fail(-EINVAL, "--%s takes a number from %u to %u, not '%s'", option, min,
			    max, text);
	*result = number;
	return 0;
}

static int parse_timeout(const char *text)
{
	return parse_number("timeout", text, 1, INT_MAX, &asked.timeout_s);
}

static int parse_memory(const char *text)
{
	return parse_number("memory", text, MIN_MEMORY_MIB, MAX_MEMORY_MIB, &asked.memory_mib);
}

static int parse_cpus(const char *text)
{
	return parse_number("cpus", text, 1, MAX_CPUS, &asked.cpus);
}

static int parse_loss(const char *text)
{
	char *end;
	double percent = g_ascii_strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		return fail(-EINVAL, "--loss takes 0 to 100, not '%s'", text);
	asked.loss_percent = percent;
	return 0;
}

static int parse_device(const char *text)
{
	return vm_device__find(text, &asked.device);
}

static int parse_arch(const char *text)
{
	return vm_arch__find(text, &asked.arch);
}

static int add_module(const char *text)
{
	g_ptr_array_add(asked.modules, (char *)text);
	return 0;
}

static int add_firmware_error(const char *text)
{
	struct mlx5_refusal refusal;
	int err = mlx5_refusal__parse(text, &refusal);

	if (err)
		return fail_context(err, "--firmware-error");
	g_array_append_val(asked.firmware_errors, refusal);
	return 0;
}

static const struct cli_option option_table[] = {
	{ 0, "kernel", "KERNEL",
	  "5.10, 6.1, 6.12 (the default), newest, an installed RELEASE or a built TREE",
	  .text = &asked.kernel },
	{ 0, "arch", "ARCH", "x86-64 or arm64 (default: the host's)", .parse = parse_arch },
	{ 0, "device", "KIND",
	  "rxe (the default), mlx5, mlx5-ib, mlx4, mlx4-sriov, qedr, qedr-iwarp or hfi1",
	  .parse = parse_device },
	{ 0, "like", "FILE",
	  "take the device, its limits and its firmware's refusals from a recording",
	  .text = &asked.like },
	{ 0, "firmware-error", "COMMAND:STATUS:SYNDROME",
	  "make mlx5's firmware refuse that command for programs; may repeat",
	  .parse = add_firmware_error },
	{ 0, "debuginfo", NULL, "make the kernel's DWARF findable in the guest",
	  .flag = &asked.debuginfo },
	{ 0, "module", "FILE.ko", "load it in place of the stock module; may repeat",
	  .parse = add_module },
	{ 0, "timeout", "SECONDS", "stop the guest after this long (default 3600)",
	  .parse = parse_timeout },
	{ 0, "icount", NULL, "make the clock count instructions, on one CPU",
	  .flag = &asked.icount },
	{ 0, "siw", NULL, "add a soft-iWARP device, siw0", .flag = &asked.siw },
	{ 0, "bond", NULL, "put the device's Ethernet port under an active-backup bond, bond0",
	  .flag = &asked.bond },
	{ 0, "pair", NULL, "run CMD in two linked guests, 192.0.2.1 and 192.0.2.2",
	  .flag = &asked.pair },
	{ 0, "loss", "PERCENT", "with --pair, drop this share of the packets",
	  .parse = parse_loss },
	{ 0, "memory", "MIB", "the guest's memory (default 2048)", .parse = parse_memory },
	{ 0, "cpus", "COUNT", "the guest's processors (default 2)", .parse = parse_cpus },
	{ 0, "cold", NULL, "boot the kernel instead of restoring a snapshot", .flag = &asked.cold },
	{ 0, "console", NULL, "show the guest's console on stderr as it runs",
	  .flag = &asked.console },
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

static int check_combination(const struct vm_options *options)
{
	const struct vm_device *device = options->device;

	if (device->backing != DEVICE_SOFTWARE && !options->arch->has_card_models)
		return fail(-EINVAL,
			    "--device %s needs an x86-64 guest: an %s guest has rxe and siw",
			    device->kind, options->arch->name);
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
	cli__init("verbtrace-vm");
	open_standard_streams();
	if (argc == 4 && !strcmp(argv[1], AGENT_ARGUMENT)) {
		agent__run(argv[2], argv[3]);
		return cli__fail();
	}
	asked.modules = g_ptr_array_new();
	asked.firmware_errors = g_array_new(FALSE, FALSE, sizeof(struct mlx5_refusal));
	asked.command = cli__parse(&vm_command, argc, argv);
	if (asked.like && asked.device)
		return cli__usage_error(&vm_command, "--like and --device exclude each other");
	if (!asked.device && (asked.like ? like__read(&asked, asked.like) : parse_device("rxe")))
		return cli__fail();
	if (!asked.arch && parse_arch(NULL))
		return cli__fail();
	if (check_combination(&asked))
		return cli__usage_error(&vm_command, "%s", error__text());
	if (!*asked.command)
		return cli__usage_error(&vm_command, "give a command to run");
	return run(&asked);
}
