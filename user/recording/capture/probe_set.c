/* Attaches programs to the kernel's hook points, and removes them without making the user wait. */
#include "recording/capture/probe_set.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "model/list.h"
#include "recording/capture/kprobes.h"
#include "util/background.h"
#include "util/error.h"
#include "util/sysfs.h"

struct probe_set {
	GPtrArray *links;
	GArray *link_fds, *program_fds; /* of those that libbpf does not know */
	GPtrArray *kprobes;
	GPtrArray *entries; /* struct bpf_program */
	uint64_t skips_taken;
};

const struct kernel_function *program__function(const struct bpf_program *program)
{
	const char *slash = strchr(bpf_program__section_name(program), '/');

	return slash ? kernel_function__named(slash + 1) : NULL;
}

bool program__runs_on_return(const struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	return strstr(section, "fexit/") || strstr(section, "kretprobe/");
}

static uint64_t skips_of(int fd)
{
	struct bpf_prog_info info = { 0 };
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(fd, &info, &size);
	return info.recursion_misses;
}

uint64_t program__skips(const struct bpf_program *program)
{
	return skips_of(bpf_program__fd(program));
}

static void close_element(void *fd)
{
	close(*(int *)fd);
}

static GArray *new_descriptors(void)
{
	GArray *fds = g_array_new(FALSE, FALSE, sizeof(int));

	g_array_set_clear_func(fds, close_element);
	return fds;
}

struct probe_set *probe_set__new(void)
{
	struct probe_set *set = g_new0(struct probe_set, 1);

	set->links = g_ptr_array_new_with_free_func((GDestroyNotify)(void *)bpf_link__destroy);
	set->kprobes = g_ptr_array_new_with_free_func((GDestroyNotify)kprobes__detach);
	set->entries = g_ptr_array_new();
	set->link_fds = new_descriptors();
	set->program_fds = new_descriptors();
	return set;
}

void probe_set__add(struct probe_set *set, struct bpf_link *link)
{
	g_ptr_array_add(set->links, link);
}

int probe_set__attach_loaded(struct probe_set *set, int program)
{
	int link = bpf_raw_tracepoint_open(NULL, program);

	g_array_append_val(set->program_fds, program);
	if (link >= 0)
		g_array_append_val(set->link_fds, link);
	return MIN(link, 0);
}

void probe_set__add_kprobes(struct probe_set *set, struct kprobes *kprobes)
{
	g_ptr_array_add(set->kprobes, kprobes);
}

static int add_link(struct probe_set *set, struct bpf_link *link)
{
	if (!link)
		return -errno;
	probe_set__add(set, link);
	return 0;
}

static int attach_kprobe(struct probe_set *set, const struct bpf_program *program,
			 const char *module, const char *name)
{
	/* Static names repeat across modules. One that is built in has no such file. */
	g_autofree char *place = sysfs__exists("/sys/module/%s/initstate", module) ?
					 g_strconcat(module, ":", name, NULL) :
					 g_strdup(name);
	bool on_return = program__runs_on_return(program);
	struct kprobes *kprobes;

	/* libbpf's return probe needs no tracefs, but has room for only a few threads at once. */
	if (!on_return || kprobes__attach_return(&kprobes, program, place))
		return add_link(set, bpf_program__attach_kprobe(program, on_return, place));
	probe_set__add_kprobes(set, kprobes);
	return 0;
}

static int attach_to(struct probe_set *set, const struct bpf_program *program, const char *module,
		     const char *name)
{
	if (bpf_program__type(program) == BPF_PROG_TYPE_KPROBE)
		return attach_kprobe(set, program, module, name);
	if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
		return add_link(set, bpf_program__attach_raw_tracepoint(program, name));
	/* The others were tied to their place when they were loaded. */
	return add_link(set, bpf_program__attach_trace(program));
}

int probe_set__attach(struct probe_set *set, const struct bpf_program *program,
		      const struct kernel_function *function)
{
	const char *const *name;
	int err;

	function = function ?: program__function(program);
	name = function ? function->names : NULL;
	do
		err = name ? attach_to(set, program, function->module, *name) :
			     add_link(set, bpf_program__attach(program));
	while (err == -ENOENT && name && *++name);
	if (err)
		return fail_errno(err, "cannot attach to %s",
				  function ? *function->names : bpf_program__section_name(program));
	if (!program__runs_on_return(program) && !g_ptr_array_find(set->entries, program, NULL))
		g_ptr_array_add(set->entries, (void *)program);
	return 0;
}

uint64_t probe_set__take_skips(struct probe_set *set)
{
	uint64_t before = set->skips_taken;

	set->skips_taken = 0;
	for (guint i = 0; i < set->entries->len; i++)
		set->skips_taken += program__skips(set->entries->pdata[i]);
	for_each_element(const int, program, set->program_fds)
		set->skips_taken += skips_of(*program);
	return set->skips_taken - before;
}

/* Each probe takes the kernel a grace period or two to remove. */
void probe_set__remove(struct probe_set *set)
{
	g_autoptr(GArray) fds = g_array_new(FALSE, FALSE, sizeof(int));
	int gate;

	if (!set)
		return;
	/* The link holds the perf event, so closing that event's own descriptor frees nothing. */
	g_array_append_vals(fds, set->link_fds->data, set->link_fds->len);
	for (guint i = 0; i < set->links->len; i++)
		g_array_append_vals(fds, &(int){ bpf_link__fd(set->links->pdata[i]) }, 1);
	gate = background__hold((const int *)fds->data, fds->len);
	g_array_unref(set->link_fds);
	g_array_unref(set->program_fds);
	g_ptr_array_unref(set->links);
	g_ptr_array_unref(set->kprobes);
	if (gate >= 0)
		close(gate);
	g_ptr_array_unref(set->entries);
	g_free(set);
}
