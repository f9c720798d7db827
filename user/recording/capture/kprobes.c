/*
 * Arms kprobes as the probes of a single trace event. With one perf event for each, the kernel
 * waits out several grace periods for every probe that it removes.
 */
#include "recording/capture/kprobes.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "recording/host/ftrace_fs.h"
#include "util/error.h"

/* A return probe needs a slot for each thread that is inside its function. */
#define RETURN_SLOTS "128"
/* Every thread that waits for a CM event is inside the CM's entry. */
#define ENTRY_RETURN_SLOTS "2048"

struct kprobes {
	char *event;
	int perf;
	int link;
};

static int define(const char *event, enum kprobe_kind kind, const uint64_t *addresses, size_t count,
		  bool *armed)
{
	int fd = tracefs__open(KPROBE_EVENTS, O_WRONLY | O_APPEND), err = -EINVAL;
	size_t defined = 0;

	if (fd < 0)
		return fd;
	for (size_t i = 0; i < count; i++) {
		/* Probes given by address count as duplicates unless an argument differs. */
		g_autofree char *line = g_strdup_printf(
			"%s:%s 0x%" PRIx64 " n=\\%zu:u32\n",
			kind == KPROBE_RETURN ? "r" RETURN_SLOTS : "p", event, addresses[i], i);
		bool done = addresses[i] && write(fd, line, strlen(line)) >= 0;

		if (!done && addresses[i])
			err = -errno;
		if (armed)
			armed[i] = done;
		defined += done;
	}
	close(fd);
	return defined ? 0 : fail_errno(err, "the kernel refused all %zu kprobes", count);
}

int kprobes__enable(struct kprobes *kprobes, const struct bpf_program *program)
{
	g_autofree char *path = g_strdup_printf("events/%s/id", kprobes->event);
	g_autofree char *id = tracefs__read(path);
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT, .size = sizeof(attr) };
	int fd = bpf_program__fd(program);

	if (!id)
		return -ENOENT;
	attr.config = g_ascii_strtoull(id, NULL, 10);
	kprobes->perf = syscall(SYS_perf_event_open, &attr, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
	if (kprobes->perf < 0)
		return fail_errno(-errno, "cannot enable kprobes");

	/* Unlike the ioctl of older kernels, a link can be undone while the probes stay. */
	kprobes->link = bpf_link_create(fd, kprobes->perf, BPF_PERF_EVENT, NULL);
	if (kprobes->link < 0 && ioctl(kprobes->perf, PERF_EVENT_IOC_SET_BPF, fd))
		return fail_errno(-errno, "cannot attach a BPF program to kprobes");
	return 0;
}

static char *new_event(void)
{
	g_autofree char *group = tracefs__new_name();

	tracefs__clear_abandoned();
	return g_strconcat(group, "/probe", NULL);
}

static struct kprobes *kprobes_of(const char *event)
{
	struct kprobes *kprobes = g_new(struct kprobes, 1);

	*kprobes = (struct kprobes){ g_strdup(event), .perf = -1, .link = -1 };
	return kprobes;
}

int kprobes__define(struct kprobes **out, enum kprobe_kind kind, const uint64_t *addresses,
		    size_t count, bool *armed)
{
	g_autofree char *event = new_event();
	int err = define(event, kind, addresses, count, armed);

	*out = err ? NULL : kprobes_of(event);
	return err;
}

static int enable_or_detach(struct kprobes **kprobes, const struct bpf_program *program)
{
	int err = kprobes__enable(*kprobes, program);

	if (err)
		kprobes__detach(g_steal_pointer(kprobes));
	return err;
}

int kprobes__attach(struct kprobes **out, const struct bpf_program *program, enum kprobe_kind kind,
		    const uint64_t *addresses, size_t count, bool *armed)
{
	return kprobes__define(out, kind, addresses, count, armed) ?:
								     enable_or_detach(out, program);
}

int kprobes__attach_return(struct kprobes **out, const struct bpf_program *program,
			   const char *function)
{
	g_autofree char *event = new_event();
	g_autofree char *line = g_strdup_printf("r" ENTRY_RETURN_SLOTS ":%s %s\n", event, function);

	if (tracefs__root() < 0 || !tracefs__append(KPROBE_EVENTS, line))
		return fail_errno(-errno, "cannot define a return probe on %s", function);
	*out = kprobes_of(event);
	return enable_or_detach(out, program);
}

static bool remove_event(const char *removal)
{
	return tracefs__append(KPROBE_EVENTS, removal);
}

void kprobes__detach(struct kprobes *kprobes)
{
	g_autofree char *removal = NULL;

	if (!kprobes)
		return;
	removal = g_strdup_printf("-:%s\n", kprobes->event);
	if (kprobes->link >= 0) {
		close(kprobes->link);
	} else if (kprobes->perf >= 0) {
		close(kprobes->perf);
		kprobes->perf = -1;
	}
	tracefs__remove_later(kprobes->perf, remove_event, removal);
	g_free(kprobes->event);
	g_free(kprobes);
}
