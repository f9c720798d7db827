/* Reaches tracefs, and keeps track of what in it is ours. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mount.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recording/host/ftrace_fs.h"
#include "util/background.h"
#include "util/error.h"

#define PREFIX "verbtrace_"

static int root = -1;

/*
 * A mount that is attached nowhere changes nothing on the host, and ends with its descriptor.
 * glibc wraps these calls only from 2.36.
 */
static int mount_privately(void)
{
	int context = syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC), fd = -1;

	if (context < 0)
		return -1;
	if (!syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
		fd = syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, 0);
	close(context);
	return fd;
}

static int open_root(void)
{
	static const char *const usual[] = { "/sys/kernel/tracing", "/sys/kernel/debug/tracing" };

	for (size_t i = 0; i < G_N_ELEMENTS(usual); i++) {
		int fd = open(usual[i], O_PATH | O_DIRECTORY | O_CLOEXEC);

		if (fd >= 0 && !faccessat(fd, "trace", F_OK, 0))
			return fd;
		if (fd >= 0)
			close(fd);
	}
	return mount_privately();
}

int tracefs__root(void)
{
	if (root < 0 && (root = open_root()) < 0)
		return fail(-ENOENT, "cannot reach tracefs (as root: mount -t tracefs nodev "
				     "/sys/kernel/tracing)");
	return root;
}

int tracefs__open(const char *path, int flags)
{
	int fd = tracefs__root();

	if (fd < 0)
		return fd;
	fd = openat(fd, path, flags | O_CLOEXEC);
	return fd < 0 ? fail_errno(-errno, "cannot open %s in tracefs", path) : fd;
}

char *tracefs__read(const char *path)
{
	int fd = tracefs__open(path, O_RDONLY);
	char buffer[16384];
	GString *text;
	ssize_t size;

	if (fd < 0)
		return NULL;
	text = g_string_new(NULL);
	while ((size = TEMP_FAILURE_RETRY(read(fd, buffer, sizeof(buffer)))) > 0)
		g_string_append_len(text, buffer, size);
	close(fd);
	return g_string_free(text, FALSE);
}

/* tracefs is shared by all PID namespaces, so a pid alone names no process. */
static unsigned long pid_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/pid", &status) ? 0 : status.st_ino;
}

char *tracefs__new_name(void)
{
	static _Atomic unsigned count;

	return g_strdup_printf(PREFIX "%lx_%d_%u", pid_namespace(), getpid(), count++);
}

static bool is_abandoned(const char *name)
{
	unsigned long namespace;
	int pid;

	return sscanf(name, PREFIX "%lx_%d_", &namespace, &pid) == 2 && pid > 0 &&
	       namespace == pid_namespace() && kill(pid, 0) && errno == ESRCH;
}

bool tracefs__append(const char *path, const char *text)
{
	int fd = openat(root, path, O_WRONLY | O_APPEND | O_CLOEXEC);
	bool done = fd >= 0 && write(fd, text, strlen(text)) >= 0;

	if (fd >= 0)
		close(fd);
	return done;
}

/* A killed run leaves its event defined, with every probe disabled. */
static void clear_events(void)
{
	g_autofree char *text = tracefs__read(KPROBE_EVENTS);
	g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", 0);
	g_autofree char *last = NULL;

	for (char **line = lines; *line; line++) {
		char *event = strchr(*line, ':');
		char *removal;

		if (!event || !is_abandoned(event + 1))
			continue;
		removal = g_strdup_printf("-%.*s\n", (int)strcspn(event, " "), event);
		if (g_strcmp0(removal, last))
			tracefs__append(KPROBE_EVENTS, removal);
		g_free(last);
		last = removal;
	}
}

static void clear_instances(void)
{
	int fd = tracefs__open("instances", O_RDONLY | O_DIRECTORY);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);

	if (!directory)
		return;
	for (struct dirent *entry; (entry = readdir(directory));) {
		if (is_abandoned(entry->d_name))
			unlinkat(fd, entry->d_name, AT_REMOVEDIR);
	}
	closedir(directory);
}

void tracefs__clear_abandoned(void)
{
	/* An instance may have an event enabled. */
	clear_instances();
	clear_events();
}

struct removal {
	int fd;
	bool (*remove)(const char *what);
	const char *what;
};

static void finish_removal(const void *context)
{
	const struct removal *removal = context;

	if (removal->fd >= 0)
		close(removal->fd);
	/* A child that was forked meanwhile may hold the file a little longer. */
	for (int tries = 0; !removal->remove(removal->what) && errno == EBUSY && tries < 100;
	     tries++)
		usleep(100000);
}

void tracefs__remove_later(int fd, bool (*remove)(const char *what), const char *what)
{
	struct removal removal = { fd, remove, what };
	int gate =
		fd < 0 ? -1 : background__finish((int[]){ fd, root }, 2, finish_removal, &removal);

	if (gate < 0) {
		finish_removal(&removal);
		return;
	}
	close(fd);
	close(gate);
}
