/* Fills the run directory, with the help of the scripts in host/. */
#include "vm/run.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/error.h"
#include "util/paths.h"
#include "vm/channel.h"
#include "vm/stop.h"

#define LOCAL_PATH "/usr/local/sbin:/usr/local/bin:"
#define SYSTEM_PATH "/usr/sbin:/usr/bin:/sbin:/bin"
#define OPEN_DIRECTORIES 16

static int write_file(const char *directory, const char *name, const GString *text)
{
	g_autofree char *path = g_build_filename(directory, name, NULL);
	g_autoptr(GError) error = NULL;

	if (!g_file_set_contents_full(path, text->str, (gssize)text->len, G_FILE_SET_CONTENTS_NONE,
				      0600, &error))
		return fail(-EIO, "%s", error->message);
	return 0;
}

static int write_strings(const char *directory, const char *name, char **strings)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for (; *strings; strings++)
		g_string_append_len(text, *strings, (gssize)strlen(*strings) + 1);
	return write_file(directory, name, text);
}

/* The guest's own verbtrace-vm. host/prepare builds one for another architecture. */
static char *guest_agent(const struct vm_arch *arch)
{
	g_autofree char *foreign = g_build_filename(arch->name, "verbtrace-vm", NULL);

	return vm_arch__is_native(arch) ? g_file_read_link("/proc/self/exe", NULL) :
					  paths__program(foreign);
}

/* The system's directories go before the caller's, whose wrappers are slow under emulation. */
static char **guest_environment(const struct vm_arch *arch, const char *agent, const char *share)
{
	const char *system = vm_arch__is_native(arch) ? LOCAL_PATH SYSTEM_PATH : SYSTEM_PATH;
	g_autofree char *programs = g_path_get_dirname(agent);
	g_autofree char *path = g_strjoin(":", programs, system, g_getenv("PATH"), NULL);
	char **environment = g_get_environ();

	environment = g_environ_setenv(environment, "PATH", path, TRUE);
	environment = g_environ_setenv(environment, "PWD", share, TRUE);
	environment = g_environ_setenv(environment, "USER", "root", TRUE);
	environment = g_environ_setenv(environment, "LOGNAME", "root", TRUE);
	return g_environ_setenv(environment, "HOME", "/root", FALSE);
}

static void add_setting(GString *text, const char *name, const char *value)
{
	g_autofree char *quoted = g_shell_quote(value);

	g_string_append_printf(text, "%s=%s\n", name, quoted);
}

/* Shell assignments, which host/prepare and the scripts in guest/ read. */
static int write_settings(const char *directory, const struct vm_options *options,
			  const char *agent, const char *share)
{
	const struct ibv_device_attr *limits = &options->limits;
	g_autofree char *scripts = paths__data("user/vm/guest");
	g_autofree char *loss = g_strdup_printf("%g", options->loss_percent);
	g_autoptr(GString) text = g_string_new(NULL);

	add_setting(text, "agent", agent);
	add_setting(text, "scripts", scripts);
	add_setting(text, "share", share);
	add_setting(text, "kernel", options->kernel);
	add_setting(text, "device", options->device->kind);
	add_setting(text, "debuginfo", options->debuginfo ? "yes" : "");
	add_setting(text, "bond", options->bond ? "yes" : "");
	add_setting(text, "siw", options->siw ? "yes" : "");
	add_setting(text, "pair", options->pair ? "yes" : "");
	if (limits->phys_port_cnt && options->device->backing == DEVICE_GUEST_MODEL)
		g_string_append_printf(
			text,
			"limits='max_qp=%d max_qp_wr=%d max_sge=%d max_cq=%d max_cqe=%d max_srq=%d max_srq_wr=%d'\n",
			limits->max_qp, limits->max_qp_wr, limits->max_sge, limits->max_cq,
			limits->max_cqe, limits->max_srq, limits->max_srq_wr);
	if (options->netdev_mtu)
		g_string_append_printf(text, "mtu=%u\n", options->netdev_mtu);
	add_setting(text, "loss", options->loss_percent > 0 ? loss : "");
	return write_file(directory, "settings", text);
}

static void own_group(void *unused G_GNUC_UNUSED)
{
	setpgid(0, 0);
}

/* The script says for itself what went wrong. @output, unless it is -1, takes its stdout. */
static int run_script(const struct vm_options *options, const char *name, GPtrArray *arguments,
		      int output)
{
	g_autofree char *relative = g_build_filename("user/vm/host", name, NULL);
	g_autofree char *script = paths__data(relative);
	g_autoptr(GError) error = NULL;
	int status = 0;
	pid_t pid, guarded;

	g_ptr_array_insert(arguments, 0, script);
	g_ptr_array_insert(arguments, 1, "--arch");
	g_ptr_array_insert(arguments, 2, (char *)options->arch->name);
	g_ptr_array_add(arguments, NULL);
	if (!g_spawn_async_with_fds(NULL, (char **)arguments->pdata, NULL,
				    G_SPAWN_DO_NOT_REAP_CHILD, own_group, NULL, &pid, -1, output,
				    -1, &error))
		return fail(-ENOEXEC, "%s", error->message);
	guarded = stop__guard(pid);
	TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
	stop__guard(guarded);
	return status ? fail(-ECANCELED, "cannot prepare the guest") : 0;
}

int run__prepare(const struct vm_options *options, const char *share, char **directory)
{
	g_autofree char *agent = guest_agent(options->arch);
	g_auto(GStrv) environment = guest_environment(options->arch, agent, share);
	g_autoptr(GPtrArray) arguments = g_ptr_array_new();
	g_autoptr(GError) error = NULL;
	g_autofree char *made = g_dir_make_tmp("verbtrace-vm.XXXXXX", &error);
	int err;

	*directory = made ? realpath(made, NULL) : NULL;
	if (!*directory)
		return fail(-EIO, "cannot make a temporary directory in %s", g_get_tmp_dir());
	g_ptr_array_add(arguments, *directory);
	g_ptr_array_extend(arguments, options->modules, NULL, NULL);
	err = write_strings(*directory, "command", options->command);
	err = err ?: write_strings(*directory, "environment", environment);
	err = err ?: write_settings(*directory, options, agent, share);
	return err ?: run_script(options, "prepare", arguments, -1);
}

static int remove_entry(const char *path, const struct stat *status G_GNUC_UNUSED,
			int type G_GNUC_UNUSED, struct FTW *walk G_GNUC_UNUSED)
{
	remove(path);
	return 0;
}

void run__remove(const char *directory)
{
	nftw(directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

void run__answer_request(const struct vm_options *options, int control)
{
	static const char *const offered[] = { "verbtrace", "siw", NULL };
	g_autofree char *name = channel__read_line(control);
	g_autoptr(GPtrArray) arguments = g_ptr_array_new();

	if (!name)
		return;
	g_ptr_array_add(arguments, (char *)options->kernel);
	g_ptr_array_add(arguments, name);
	if (!g_strv_contains(offered, name) ||
	    run_script(options, "build-module", arguments, control))
		dprintf(control, "\n");
}
