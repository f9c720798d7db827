/* Small questions about running processes. */
#include "util/process.h"

#include <errno.h>
#include <glib.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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

void process__allow_many_files(void)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
