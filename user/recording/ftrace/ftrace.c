/* Drives the function tracer through the files of its instance. */
#include "recording/ftrace/ftrace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "locate/binary/image.h"
#include "locate/origin/origin_plan.h"
#include "model/list.h"
#include "recording/ftrace/ftrace_page.h"
#include "recording/host/ftrace_fs.h"
#include "util/clock.h"
#include "util/each.h"
#include "util/error.h"

/* The kernel gives the first PID namespace this inode number. */
#define INITIAL_PID_NAMESPACE 0xeffffffc

#define INSTANCES "instances/"
#define PATTERN_LETTERS 4
#define RETURN_EVENT "/return"

/* A return probe needs a slot for each run of its function that is under way, in any thread. */
#define RETURN_SLOTS "256"

/* The buffers of all CPUs together, and the bounds for one. An entry takes about 32 bytes. */
#define ALL_BUFFERS_KB (128 * 1024)
#define MIN_BUFFER_KB 1408
#define MAX_BUFFER_KB 8192

/* What every record starts with. RHEL adds to it, so the later fields have no fixed place. */
struct record_header {
	uint16_t type;
	uint8_t flags, preempt_count;
	uint32_t tid;
};

/* In a hard interrupt, a soft one or an NMI. */
#define FLAGS_OF_INTERRUPTS (0x08 | 0x10 | 0x40)

/* Where the records of one type have the members of struct ftrace_entry; 0 for nowhere. */
struct layout {
	unsigned type, function, caller, result;
};

/* A time in which one CPU's entries were overwritten. */
struct gap {
	uint64_t from, to;
};

struct ftrace {
	char *directory;
	int guard;
	GHashTable *modules; /* their interned names */
	struct layout on_entry, on_return;
	unsigned return_probes;

	/* Reading empties the kernel's buffers. */
	GArray *entries;
	GArray *gaps;
	int cpus;
	uint64_t *read_until; /* for each CPU */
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

/*
 * For each pattern the kernel looks up the name of every function that it has. So there is only
 * one, of the modules' first letters, and what else it matches is dropped when the trace is read.
 * Code that is built in has no name to filter by, so with that every function is traced.
 */
static bool set_filter(const struct ftrace *ftrace)
{
	g_autoptr(GString) pattern = g_string_new("*:mod:");
	size_t letters = PATTERN_LETTERS;

	if (!g_hash_table_size(ftrace->modules))
		return !fail(-ENOENT, "no RDMA module is loaded");
	if (g_hash_table_contains(ftrace->modules, g_intern_static_string("vmlinux")))
		return true;
	for_each_value(const char, module, ftrace->modules)
		letters = MIN(letters, strlen(module));
	for (size_t i = 0; i < letters; i++) {
		size_t start = g_string_append_c(pattern, '[')->len;

		for_each_value(const char, module, ftrace->modules)
			if (!strchr(pattern->str + start, module[i]))
				g_string_append_c(pattern, module[i]);
		g_string_append_c(pattern, ']');
	}
	return set(ftrace, "set_ftrace_filter", g_string_append(pattern, "*\n")->str);
}

/* tracefs knows a process only by its number in the first namespace; elsewhere all are traced. */
static bool follow_children(const struct ftrace *ftrace)
{
	g_autofree char *pid = g_strdup_printf("%d", gettid());
	struct stat status;

	if (stat("/proc/self/ns/pid", &status) || status.st_ino != INITIAL_PID_NAMESPACE)
		return true;
	return set(ftrace, "trace_options", "function-fork") &&
	       set(ftrace, "set_ftrace_pid", pid) && set(ftrace, "trace_options", "event-fork") &&
	       set(ftrace, "set_event_pid", pid);
}

static bool enlarge_buffers(const struct ftrace *ftrace)
{
	g_autofree char *size = g_strdup_printf(
		"%d", CLAMP(ALL_BUFFERS_KB / ftrace->cpus, MIN_BUFFER_KB, MAX_BUFFER_KB));

	return set(ftrace, "buffer_size_kb", size);
}

static unsigned number_after(const char *format, const char *before, const char *name,
			     const char *after)
{
	g_autofree char *label = g_strconcat(before, name, after, NULL);
	const char *found = format ? strstr(format, label) : NULL;

	return found ? g_ascii_strtoull(found + strlen(label), NULL, 10) : 0;
}

static bool read_layout(struct layout *layout, const char *event, const char *function,
			const char *caller)
{
	g_autofree char *path = g_strconcat("events/", event, "/format", NULL);
	g_autofree char *format = tracefs__read(path);

	*layout = (struct layout){ number_after(format, "\n", "ID", ": "),
				   number_after(format, " ", function, ";\toffset:"),
				   number_after(format, " ", caller, ";\toffset:"),
				   number_after(format, " ", "result", ";\toffset:") };
	if (format && !layout->function)
		fail(-EINVAL, "%s in tracefs has no field %s", path, function);
	return layout->function;
}

int ftrace__start(struct ftrace **out)
{
	g_autofree char *name = tracefs__new_name();
	g_autofree char *directory = g_strconcat(INSTANCES, name, NULL);
	g_autofree char *guard = g_build_filename(directory, "free_buffer", NULL);
	int root = tracefs__root();
	g_autoptr(GHashTable) modules = NULL;
	struct ftrace *ftrace;
	int err = root < 0 ? root : origin_plan__find_modules(&modules);

	if (err)
		return err;
	if (mkdirat(root, directory, 0700))
		return fail_errno(-errno, "cannot make a tracing instance");
	ftrace = g_new(struct ftrace, 1);
	/* When this file is closed, even by SIGKILL, tracing stops and its memory is freed. */
	*ftrace = (struct ftrace){ g_steal_pointer(&directory), tracefs__open(guard, O_WRONLY),
				   g_steal_pointer(&modules) };
	ftrace->entries = g_array_new(false, false, sizeof(struct ftrace_entry));
	ftrace->gaps = g_array_new(false, false, sizeof(struct gap));
	ftrace->cpus = MAX((int)sysconf(_SC_NPROCESSORS_CONF), 1);
	ftrace->read_until = g_new0(uint64_t, ftrace->cpus);
	if (ftrace->guard < 0 || !set(ftrace, "trace_options", "disable_on_free") ||
	    !follow_children(ftrace) || !enlarge_buffers(ftrace) ||
	    !read_layout(&ftrace->on_entry, "ftrace/function", "ip", "parent_ip") ||
	    !set(ftrace, "trace_clock", "mono") || !set_filter(ftrace) ||
	    !set(ftrace, "current_tracer", "function")) {
		ftrace__stop(ftrace);
		return fail_context(-EOPNOTSUPP, "cannot use the function tracer");
	}
	*out = ftrace;
	return 0;
}

int ftrace__add_return(struct ftrace *ftrace, uint64_t address)
{
	g_autofree char *event =
		g_strconcat(ftrace->directory + strlen(INSTANCES), RETURN_EVENT, NULL);
	g_autofree char *enable = g_strconcat("events/", event, "/enable", NULL);
	const char *result = arch__of_host()->result_name;
	g_autofree char *line = NULL;

	if (!result)
		return fail(-EOPNOTSUPP, "this architecture's registers are not known");
	/* Probes given by address may not use $retval, and are duplicates unless an argument
	 * differs. */
	line = g_strdup_printf("r" RETURN_SLOTS ":%s 0x%" PRIx64 " result=%%%s:x64 n=\\%u:u32\n",
			       event, address, result, ftrace->return_probes);
	if (!tracefs__append(KPROBE_EVENTS, line))
		return fail_errno(-errno, "the kernel refuses a return probe");
	/* A probe that joins an enabled event is armed at once. */
	if (!ftrace->return_probes++ &&
	    !(read_layout(&ftrace->on_return, event, "__probe_func", "__probe_ret_ip") &&
	      set(ftrace, enable, "1")))
		return -EOPNOTSUPP;
	return 0;
}

void ftrace__forget(struct ftrace *ftrace)
{
	set(ftrace, "trace", "");
	g_array_set_size(ftrace->entries, 0);
	g_array_set_size(ftrace->gaps, 0);
}

static uint64_t word_at(const uint8_t *record, size_t size, unsigned offset)
{
	uint64_t word = 0;

	if (offset && offset + sizeof(word) <= size)
		memcpy(&word, record + offset, sizeof(word));
	return word;
}

static void add_entry(struct ftrace *ftrace, const uint8_t *record, size_t size, uint64_t time)
{
	struct record_header header = { 0 };
	const struct layout *layout;
	struct ftrace_entry entry;

	memcpy(&header, record, MIN(size, sizeof(header)));
	layout = header.type == ftrace->on_entry.type ? &ftrace->on_entry : &ftrace->on_return;
	entry = (struct ftrace_entry){ word_at(record, size, layout->function),
				       word_at(record, size, layout->caller),
				       time,
				       word_at(record, size, layout->result),
				       header.tid,
				       layout == &ftrace->on_return };
	if (header.type == layout->type && entry.function &&
	    !(header.flags & FLAGS_OF_INTERRUPTS) &&
	    g_hash_table_contains(ftrace->modules, kernel__module_at(entry.function)))
		g_array_append_val(ftrace->entries, entry);
}

/* Reads up to the present, and no further, as the workload may still be writing. */
static void read_cpu(struct ftrace *ftrace, int cpu)
{
	g_autofree char *path =
		g_strdup_printf("%s/per_cpu/cpu%d/trace_pipe_raw", ftrace->directory, cpu);
	g_autofree uint8_t *bytes = g_malloc(getpagesize());
	uint64_t now = clock__now(), *until = &ftrace->read_until[cpu];
	int fd = tracefs__open(path, O_RDONLY | O_NONBLOCK);
	struct ftrace_page page;
	ssize_t length;

	/* A CPU that was never online has no buffer. */
	if (fd < 0)
		return;
	while (*until < now && (length = read(fd, bytes, getpagesize())) > 0 &&
	       ftrace_page__open(&page, bytes, length)) {
		struct gap gap = { *until, page.time };
		const uint8_t *record;
		size_t size;

		if (page.follows_loss)
			g_array_append_val(ftrace->gaps, gap);
		while ((record = ftrace_page__next(&page, &size)))
			add_entry(ftrace, record, size, page.time);
		*until = page.time;
	}
	*until = MAX(*until, now);
	close(fd);
}

static int by_time(const void *left, const void *right)
{
	const struct ftrace_entry *a = left, *b = right;

	return (a->time > b->time) - (a->time < b->time);
}

GArray *ftrace__entries(struct ftrace *ftrace, uint32_t kernel_tid, uint64_t from, uint64_t to)
{
	GArray *entries;

	for (int cpu = 0; cpu < ftrace->cpus; cpu++)
		read_cpu(ftrace, cpu);
	for_each_element(const struct gap, gap, ftrace->gaps)
		if (gap->from <= to && gap->to >= from)
			return NULL;
	/* A thread may move between CPUs. The sort is stable. */
	g_array_sort(ftrace->entries, by_time);
	entries = g_array_new(false, false, sizeof(struct ftrace_entry));
	for_each_element(const struct ftrace_entry, entry, ftrace->entries) {
		if (entry->kernel_tid != kernel_tid)
			continue;
		if (entry->time < from)
			g_array_set_size(entries, 0);
		g_array_append_val(entries, *entry);
		if (entry->time > to)
			break;
	}
	return entries;
}

/* It may only make system calls. An event cannot be removed while an instance has it enabled. */
static bool remove_instance(const char *directory)
{
	char removal[128] = "-:";

	if (unlinkat(tracefs__root(), directory, AT_REMOVEDIR))
		return false;
	g_strlcat(removal, directory + strlen(INSTANCES), sizeof(removal));
	g_strlcat(removal, RETURN_EVENT "\n", sizeof(removal));
	tracefs__append(KPROBE_EVENTS, removal);
	return true;
}

void ftrace__stop(struct ftrace *ftrace)
{
	if (!ftrace)
		return;
	tracefs__remove_later(ftrace->guard, remove_instance, ftrace->directory);
	g_array_unref(ftrace->entries);
	g_array_unref(ftrace->gaps);
	g_hash_table_unref(ftrace->modules);
	g_free(ftrace->read_until);
	g_free(ftrace->directory);
	g_free(ftrace);
}
