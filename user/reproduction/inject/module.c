/* Finds and loads verbtrace.ko. */
#include "reproduction/inject/module.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "inject_module.h"
#include "util/error.h"
#include "util/paths.h"
#include "util/sysfs.h"

#define VERSION_FILE "/sys/module/verbtrace/version"

static int insert(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	int err = 0;

	if (fd < 0)
		return fail_errno(-errno, "cannot open %s", path);
	/* Another injector may have been quicker. */
	if (syscall(SYS_finit_module, fd, "", 0) && errno != EEXIST)
		err = fail_errno(-errno, "cannot load %s", path);
	close(fd);
	return err;
}

static int modprobe(void)
{
	g_autofree char *found = g_find_program_in_path("modprobe");
	char *argv[] = { found ?: "/sbin/modprobe", "verbtrace", NULL };
	g_autofree char *complaint = NULL;
	int status;

	if (g_spawn_sync(NULL, argv, NULL, G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL, &complaint,
			 &status, NULL) &&
	    !status)
		return 0;
	return fail(-ENOENT, "cannot load verbtrace.ko: %s ('make module' builds it)",
		    complaint ? g_strdelimit(g_strstrip(complaint), "\n", ' ') : "no modprobe");
}

static int find_and_insert(void)
{
	const char *chosen = g_getenv("VERBTRACE_MODULE");
	g_autofree char *relative = NULL;
	g_autofree char *built = NULL;
	struct utsname system;

	if (chosen)
		return insert(chosen);
	uname(&system);
	relative = g_strdup_printf("module/%s/verbtrace.ko", system.release);
	built = paths__program(relative);
	return access(built, F_OK) ? modprobe() : insert(built);
}

int module__load(void)
{
	g_autofree char *version = NULL;
	int err = access(VERSION_FILE, F_OK) ? find_and_insert() : 0;

	if (err)
		return err;
	version = sysfs__read(VERSION_FILE);
	if (g_strcmp0(version, INJECT_MODULE_VERSION) != 0)
		return fail(-EPROTO, "the loaded verbtrace.ko is from another version of verbtrace "
				     "(run 'rmmod verbtrace' and 'make module')");
	return 0;
}
