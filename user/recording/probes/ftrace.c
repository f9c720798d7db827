/* Drives the function tracer through the files of its instance. */
#include "recording/probes/ftrace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "recording/host/ftrace_fs.h"
#include "util/error.h"

/* The kernel gives the first PID namespace this inode number. */
#define INITIAL_PID_NAMESPACE 0xeffffffc

struct ftrace {
	const struct origin_plan *plan;
	char *directory;
	int guard;
};

static bool set(const struct ftrace *ftrace, const char *file, const char *text)
{
	g_autofree char *path = g_build_filename(ftrace->directory, file, NULL);
	int fd = tracefs__open(path, O_WRONLY | O_TRUNC);
	bool done = fd >= 0 && write(fd, text, strlen(text)) >= 0;

	if (fd >= 0 && !done)
		fail_errno(-errno, "cannot write to %s in tracefs", path);
	if (fd >= 0)
		close(fd);
	return done;
}

/* The kernel takes one word for each write, and applies them all when the file is closed. */
static bool set_filter(const struct ftrace *ftrace)
{
	g_autofree char *path = g_build_filename(ftrace->directory, "set_ftrace_filter", NULL);
	int fd = tracefs__open(path, O_WRONLY);
	GHashTableIter modules;
	bool any = false;
	gpointer module;

	if (fd < 0)
		return false;
	g_hash_table_iter_init(&modules, ftrace->plan->modules);
	while (g_hash_table_iter_next(&modules, &module, NULL))
		any |= dprintf(fd, "*:mod:%s\n", (char *)module) > 0;
	close(fd);
	if (!any)
		fail(-ENOENT, "the function tracer knows no function of the RDMA modules");
	return any;
}

/* tracefs knows a process only by its number in the first namespace; elsewhere all are traced. */
static bool follow_children(const struct ftrace *ftrace)
{
	g_autofree char *pid = g_strdup_printf("%d", gettid());
	struct stat status;

	if (stat("/proc/self/ns/pid", &status) || status.st_ino != INITIAL_PID_NAMESPACE)
		return true;
	return set(ftrace, "trace_options", "function-fork") && set(ftrace, "set_ftrace_pid", pid);
}

int ftrace__start(struct ftrace **out, const struct origin_plan *plan)
{
	g_autofree char *name = tracefs__new_name();
	g_autofree char *directory = g_build_filename("instances", name, NULL);
	g_autofree char *guard = g_build_filename(directory, "free_buffer", NULL);
	int root = tracefs__root();
	struct ftrace *ftrace;

	if (root < 0)
		return root;
	if (mkdirat(root, directory, 0700))
		return fail_errno(-errno, "cannot make a tracing instance");
	ftrace = g_new(struct ftrace, 1);
	/* When this file is closed, even by SIGKILL, tracing stops and its memory is freed. */
	*ftrace = (struct ftrace){ plan, g_steal_pointer(&directory),
				   tracefs__open(guard, O_WRONLY) };
	if (ftrace->guard < 0 || !set(ftrace, "trace_options", "disable_on_free") ||
	    !follow_children(ftrace) || !set(ftrace, "trace_options", "raw") ||
	    !set(ftrace, "trace_clock", "mono") || !set_filter(ftrace) ||
	    !set(ftrace, "current_tracer", "function")) {
		ftrace__stop(ftrace);
		return fail_context(-EOPNOTSUPP, "cannot use the function tracer");
	}
	*out = ftrace;
	return 0;
}

void ftrace__forget(struct ftrace *ftrace)
{
	set(ftrace, "trace", "");
}

static bool has_overrun(const struct ftrace *ftrace)
{
	for (long cpu = 0; cpu < sysconf(_SC_NPROCESSORS_CONF); cpu++) {
		g_autofree char *file =
			g_strdup_printf("%s/per_cpu/cpu%ld/stats", ftrace->directory, cpu);
		g_autofree char *stats = tracefs__read(file);

		if (stats && !strstr(stats, "\noverrun: 0\n"))
			return true;
	}
	return false;
}

GArray *ftrace__entries(struct ftrace *ftrace, uint32_t kernel_tid, uint64_t from, uint64_t to)
{
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct ftrace_entry));
	g_autofree char *file = g_build_filename(ftrace->directory, "trace", NULL);
	g_autofree char *text = tracefs__read(file);
	bool reaches_back = false;
	char *rest = text;

	/* A raw line is "TID CPU TIME FUNCTION CALLER". */
	for (char *line; (line = strsep(&rest, "\n"));) {
		struct ftrace_entry entry;
		uint64_t time;
		unsigned tid;

		if (sscanf(line, "%u %*u %" SCNu64 " %" SCNx64 " %" SCNx64, &tid, &time,
			   &entry.function, &entry.caller) != 4 ||
		    tid != kernel_tid)
			continue;
		if (time > to)
			break;
		/* The buffer drops its oldest entries first. */
		reaches_back |= time < from;
		if (time >= from)
			g_array_append_val(entries, entry);
	}
	return reaches_back || (text && !has_overrun(ftrace)) ? g_steal_pointer(&entries) : NULL;
}

static bool remove_instance(const char *directory)
{
	return !unlinkat(tracefs__root(), directory, AT_REMOVEDIR);
}

void ftrace__stop(struct ftrace *ftrace)
{
	if (!ftrace)
		return;
	tracefs__remove_later(ftrace->guard, remove_instance, ftrace->directory);
	g_free(ftrace->directory);
	g_free(ftrace);
}
