/* Small questions about running processes. */
#include "util/process.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/sysfs.h"

char *process__path(pid_t pid, const char *name)
{
	g_autofree char *self = g_file_read_link("/proc/self", NULL);

	if (!self || strtol(self, NULL, 10) != getpid())
		return NULL;
	return g_strdup_printf("/proc/%d/%s", pid, name);
}

int process__open(pid_t pid)
{
	int fd = syscall(SYS_pidfd_open, pid, 0);

	return fd < 0 ? -errno : fd;
}

GArray *process__children(pid_t pid)
{
	g_autofree char *tasks = process__path(pid, "task");
	g_auto(GStrv) threads = tasks ? sysfs__list("%s", tasks) : NULL;
	GArray *children = g_array_new(FALSE, FALSE, sizeof(pid_t));

	for (char **thread = threads; thread && *thread; thread++) {
		g_autofree char *path = g_build_filename(tasks, *thread, "children", NULL);
		g_autofree char *list = NULL;
		char *rest;

		if (!g_file_get_contents(path, &list, NULL, NULL))
			continue;
		for (pid_t child = (pid_t)strtol(list, &rest, 10); child > 0;
		     child = (pid_t)strtol(rest, &rest, 10))
			g_array_append_val(children, child);
	}
	return children;
}

void process__allow_many_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
