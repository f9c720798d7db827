/* Builds QEMU's command line, and starts, saves, restores and stops the process. */
#include "vm/qemu.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/error.h"
#include "util/json.h"
#include "util/sysfs.h"
#include "util/text.h"
#include "vm/card_process.h"
#include "vm/channel.h"
#include "vm/qmp.h"
#include "vm/stop.h"

#define KERNEL_ARGUMENTS "panic=-1 loglevel=5 cryptomgr.notests printk.devkmsg=on"

/* The descriptors that QEMU inherits. A guest has a link to another, an mlx5 card, or neither. */
enum {
	FD_MONITOR = 3,
	FD_CONTROL,
	FD_AGENT,
	FD_NETWORK,
	FD_CARD = FD_NETWORK,
};

static G_GNUC_PRINTF(3, 4) void add(GStrvBuilder *line, const char *option, const char *format, ...)
{
	g_autofree char *value = FORMAT_ARGUMENTS(format);

	g_strv_builder_add(line, option);
	g_strv_builder_add(line, value);
}

static char *escape_commas(const char *path)
{
	GString *text = g_string_new(path);

	g_string_replace(text, ",", ",,", 0);
	return g_string_free(text, FALSE);
}

static char *cpu_description(void)
{
	char *text = NULL;

	return g_file_get_contents("/proc/cpuinfo", &text, NULL, NULL) ? text : g_strdup("");
}

static bool uses_kvm(const struct vm_options *options)
{
	g_autofree char *cpu = cpu_description();

	return !options->icount && vm_arch__is_native(options->arch) &&
	       g_regex_match_simple(options->arch->kvm_support, cpu, G_REGEX_MULTILINE, 0) &&
	       !access("/dev/kvm", R_OK | W_OK) && g_strcmp0(g_getenv("VERBTRACE_VM_ACCEL"), "tcg");
}

static void add_port(GStrvBuilder *line, const char *name, int number, int fd)
{
	add(line, "-chardev", "socket,id=%s,fd=%d", name, fd);
	add(line, "-device", "virtserialport,chardev=%s,name=%s,nr=%d", name, name, number);
}

/* All that a snapshot depends on. */
static void add_hardware(GStrvBuilder *line, const struct machine *machine)
{
	g_autofree char *makeshift = sysfs__read("%s/without-cmpxchg16b", machine->run_directory);
	const struct vm_options *options = machine->options;
	const struct vm_arch *arch = options->arch;
	bool kvm = uses_kvm(options);
	/* Benchmarks keep what real CPUs have. */
	bool faithful = kvm || options->icount;

	g_strv_builder_add(line, arch->qemu);
	text__add_words(line, (char *[]){ "-nodefaults", "-no-user-config", "-no-reboot", NULL });
	add(line, "-machine", "%s,memory-backend=ram", arch->board);
	/*
	 * With a thread for each CPU, QEMU 7.2 can go on running kernel text that another CPU has
	 * patched. A guest that attaches probes then dies of an int3 that is no longer there.
	 */
	add(line, "-accel", kvm ? "kvm" : "tcg,thread=single");
	add(line, "-cpu", "%s%s", arch->cpu, faithful ? "" : arch->emulated_cpu);
	add(line, "-smp", "%u", options->icount ? 1 : options->cpus);
	add(line, "-m", "%u", options->memory_mib);
	if (options->icount)
		add(line, "-icount", "shift=0,sleep=off");
	add(line, "-display", "none");
	add(line, "-serial", "chardev:console");
	/*
	 * QEMU 7.2 can leave garbage in the flags after cmpxchg16b, and a kernel that
	 * is interrupted there dies of a double fault. Open MPI needs the instruction, so only the
	 * kernel is kept from it.
	 */
	add(line, "-append", KERNEL_ARGUMENTS " %s %s", arch->kernel_arguments,
	    faithful || !makeshift ? "" : makeshift);
	add(line, "-chardev", "socket,id=monitor,fd=%d", FD_MONITOR);
	add(line, "-mon", "monitor,mode=control");
	add(line, "-device", "virtio-serial-pci,max_ports=3");
	add_port(line, "control", 1, FD_CONTROL);
	add_port(line, "agent", 2, FD_AGENT);
	add(line, "-fsdev", "local,id=host,path=/,security_model=none,readonly=on,multidevs=remap");
	add(line, "-device", "virtio-9p-pci,fsdev=host,mount_tag=host");
	add(line, "-device", "virtio-9p-pci,fsdev=share,mount_tag=share");
	if (options->pair) {
		add(line, "-netdev", "socket,id=peer,fd=%d", FD_NETWORK);
		add(line, "-device", "virtio-net-pci,netdev=peer,romfile=");
	}
}

/* QEMU cannot save the card, so it joins a guest when that is restored. */
static bool has_card(const struct machine *machine, enum qemu_memory memory)
{
	return machine->options->device->backing == DEVICE_MLX5_MODEL &&
	       memory != QEMU_MEMORY_SAVED;
}

static char **command_line(const struct machine *machine, enum qemu_memory memory, const char *file)
{
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_autofree char *share = escape_commas(machine->share);
	g_autofree char *path = escape_commas(file);
	unsigned int size = machine->options->memory_mib;

	add_hardware(line, machine);
	if (machine->options->console)
		add(line, "-chardev", "stdio,id=console,logappend=on,logfile=/proc/%d/fd/%d",
		    getpid(), machine->console);
	else
		add(line, "-chardev", "stdio,id=console");
	add(line, "-kernel", "%s/kernel", machine->run_directory);
	add(line, "-initrd", "%s/initramfs", machine->run_directory);
	add(line, "-fsdev", "local,id=share,path=%s,security_model=none,multidevs=remap", share);
	if (memory == QEMU_MEMORY_FRESH)
		add(line, "-object", "memory-backend-ram,id=ram,size=%uM", size);
	else
		add(line, "-object", "memory-backend-file,id=ram,size=%uM,mem-path=%s,share=%s",
		    size, path, memory == QEMU_MEMORY_SAVED ? "on" : "off");
	if (memory == QEMU_MEMORY_RESTORED)
		add(line, "-incoming", "defer");
	if (has_card(machine, memory)) {
		g_auto(GStrv) words = mlx5__qemu_arguments(machine->card_protocol, FD_CARD);

		text__add_words(line, words);
	}
	return g_strv_builder_end(line);
}

int machine__fit_device(struct machine *machine)
{
	if (!has_card(machine, QEMU_MEMORY_FRESH))
		return 0;
	return mlx5__choose_protocol(machine->options->arch->qemu,
				     uses_kvm(machine->options) ? "kvm" : "tcg",
				     &machine->card_protocol);
}

char *machine__identity(const struct machine *machine)
{
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_autofree char *program = g_find_program_in_path(machine->options->arch->qemu);
	g_autofree char *cpu = cpu_description();
	const char *model = strstr(cpu, "model name");
	g_auto(GStrv) words = NULL;
	struct stat status = { 0 };

	add_hardware(line, machine);
	if (program)
		stat(program, &status);
	add(line, "qemu", "%jd %jd", (intmax_t)status.st_size, (intmax_t)status.st_mtime);
	/* The guest has measured the rate of the host's time stamp counter. */
	if (model)
		add(line, "cpu", "%.*s", (int)strcspn(model, "\n"), model);
	words = g_strv_builder_end(line);
	return g_strjoinv(" ", words);
}

/* Its own group keeps Ctrl-C from QEMU, and it must not outlive a SIGKILL of ours. */
static void detach_child(void *unused G_GNUC_UNUSED)
{
	setpgid(0, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

int qemu__start(struct qemu *qemu, const struct machine *machine, enum qemu_memory memory,
		const char *memory_file)
{
	static const int targets[] = { FD_MONITOR, FD_CONTROL, FD_AGENT, FD_NETWORK, FD_CARD + 1 };
	g_auto(GStrv) line = command_line(machine, memory, memory_file);
	int *ours[] = { &qemu->monitor, &qemu->control, &qemu->agent };
	int theirs[] = { -1, -1, -1, machine->network, -1 };
	size_t count = G_N_ELEMENTS(ours) + (machine->network >= 0);
	int output = machine->options->console ? STDERR_FILENO : machine->console;
	g_autoptr(GError) error = NULL;

	*qemu = (struct qemu){ .monitor = -1, .control = -1, .agent = -1 };
	if (has_card(machine, memory)) {
		int err = card_process__start(&qemu->card, machine, theirs + count);

		if (err)
			return err;
		count += MLX5_FDS;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(ours); i++) {
		int ends[2];

		if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
			return fail_errno(-errno, "cannot make a socket for QEMU");
		*ours[i] = ends[0];
		theirs[i] = ends[1];
	}
	g_spawn_async_with_pipes_and_fds(NULL, (const char *const *)line, NULL,
					 G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD,
					 detach_child, NULL, -1, output, output, theirs, targets,
					 count, &qemu->pid, NULL, NULL, NULL, &error);
	for (size_t i = 0; i < count; i++)
		if (theirs[i] != machine->network)
			close(theirs[i]);
	if (error) {
		card_process__stop(&qemu->card);
		return fail(-ENOEXEC, "cannot start QEMU: %s", error->message);
	}
	stop__guard(qemu->pid);
	return 0;
}

void qemu__stop(struct qemu *qemu)
{
	if (!qemu->pid)
		return;
	stop__guard(0);
	kill(qemu->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(qemu->pid, NULL, 0));
	card_process__stop(&qemu->card);
	close(qemu->monitor);
	close(qemu->control);
	close(qemu->agent);
	qemu->pid = 0;
}

int qemu__wait_booted(struct qemu *qemu)
{
	g_autofree char *line = channel__read_line(qemu->control);

	return line ? 0 : fail(-EPIPE, "the guest did not boot");
}

/* With x-ignore-shared, migration leaves out the memory that a file backs. */
static int migrate(struct qemu *qemu, const char *command, int fd)
{
	json_auto_t *version = NULL;
	char uri[64];
	int err = qmp__call(qemu->monitor, "migrate-set-capabilities",
			    json_pack("{s:[{s:s,s:b}]}", "capabilities", "capability",
				      "x-ignore-shared", "state", true),
			    -1, NULL);

	err = err   ?:
		      qmp__call(qemu->monitor, "getfd", json_pack("{s:s}", "fdname", "state"), fd,
				NULL);
	err = err ?: qmp__call(qemu->monitor, "query-version", NULL, -1, &version);
	/* QEMU 7.2 takes a file only as "fd:", and 11 only as "file:", which came with 8.2. */
	if (json_integer_value(json__at(version, "qemu.major")) < 9)
		g_strlcpy(uri, "fd:state", sizeof(uri));
	else
		g_snprintf(uri, sizeof(uri), "file:/proc/%d/fd/%d", getpid(), fd);
	err = err ?: qmp__call(qemu->monitor, command, json_pack("{s:s}", "uri", uri), -1, NULL);
	while (!err) {
		json_auto_t *reply = NULL;
		const char *status;

		err = qmp__call(qemu->monitor, "query-migrate", NULL, -1, &reply);
		status = json__text(reply, "status", "");
		if (!strcmp(status, "completed"))
			break;
		if (!strcmp(status, "failed"))
			err = fail(-EIO, "QEMU could not transfer the guest's state");
		g_usleep(2000);
	}
	return err;
}

int qemu__save(struct qemu *qemu, int fd)
{
	int err = qmp__call(qemu->monitor, "qmp_capabilities", NULL, -1, NULL);

	err = err ?: qmp__call(qemu->monitor, "stop", NULL, -1, NULL);
	return err ?: migrate(qemu, "migrate", fd);
}

int qemu__restore(struct qemu *qemu, int fd)
{
	int err = qmp__call(qemu->monitor, "qmp_capabilities", NULL, -1, NULL);

	err = err ?: migrate(qemu, "migrate-incoming", fd);
	return err ?: qmp__call(qemu->monitor, "cont", NULL, -1, NULL);
}
