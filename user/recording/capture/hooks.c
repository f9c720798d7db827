/* Loads the capture's BPF object and attaches it to the RDMA modules, whenever they are there. */
#include "recording/capture/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <unistd.h>

#include "recording/capture/fentry.h"
#include "util/background.h"
#include "util/error.h"

#include "capture.skel.h"

struct hooked_module {
	const char *name;
	const char *prefix; /* of its functions */
	const char *sign; /* exists while it is loaded or built in; NULL if we can do without it */
};

static const struct hooked_module modules[] = {
	{ "ib_uverbs", "ib_uverbs_", "/sys/class/infiniband_verbs" },
	{ "rdma_ucm", "ucma_", "/sys/class/misc/rdma_cm" },
	{ "vmlinux", "do_filp_open", NULL },
};

#define MODULE_COUNT G_N_ELEMENTS(modules)
#define VMLINUX (MODULE_COUNT - 1)

struct hooks {
	struct capture_bpf *skeleton;
	bool kprobes_only;
	bool fentry[MODULE_COUNT];
	GPtrArray *module_links[MODULE_COUNT];
	GPtrArray *links;
	GThread *attacher;
	int attach_err;
	char *attach_message;
};

static bool exists(const char *directory, const char *name, const char *suffix)
{
	g_autofree char *path = g_strconcat(directory, name, suffix, NULL);

	return !access(path, F_OK);
}

static bool has_btf(const char *module)
{
	return exists("/sys/kernel/btf/", module, "");
}

static bool is_needed_now(const struct hooked_module *module)
{
	return module->sign && !access(module->sign, F_OK);
}

static bool can_use_fentry(const struct hooked_module *module)
{
	bool built_in =
		is_needed_now(module) && !exists("/sys/module/", module->name, "/initstate");

	if (!module->sign)
		return fentry__can_find(module->prefix);
	return built_in || has_btf(module->name);
}

static const char *function_of(const struct bpf_program *program)
{
	return strchr(bpf_program__section_name(program), '/') + 1;
}

static bool belongs_to(const struct bpf_program *program, const struct hooked_module *module)
{
	return g_str_has_prefix(function_of(program), module->prefix);
}

static bool is_exit_hook(const struct bpf_program *program)
{
	const char *section = bpf_program__section_name(program);

	return strstr(section, "fexit/") || strstr(section, "kretprobe/");
}

static void choose_programs(struct hooks *hooks)
{
	struct capture_bpf *skeleton = hooks->skeleton;
	struct bpf_program *program;
	bool cm_types = has_btf("rdma_ucm") && !hooks->kprobes_only;

	for (size_t i = 0; i < MODULE_COUNT; i++) {
		hooks->fentry[i] = !hooks->kprobes_only && can_use_fentry(&modules[i]);
		bpf_object__for_each_program(program, skeleton->obj) {
			bool fentry = bpf_program__type(program) == BPF_PROG_TYPE_TRACING;

			if (belongs_to(program, &modules[i]))
				bpf_program__set_autoload(program, fentry == hooks->fentry[i]);
		}
	}
	bpf_program__set_autoload(skeleton->progs.on_cm_attach, cm_types);
	bpf_program__set_autoload(skeleton->progs.on_cm_event, cm_types);
}

static int attach(GPtrArray *links, struct bpf_program *program)
{
	struct bpf_link *link = bpf_program__attach(program);

	if (!link)
		return fail_errno(-errno, "cannot attach to %s", function_of(program));
	g_ptr_array_add(links, link);
	return 0;
}

/* Exits come first, so that a call whose entry was seen is always finished. */
static int attach_module(struct hooks *hooks, size_t index)
{
	struct bpf_program *program;

	for (int exits = 1; exits >= 0; exits--) {
		bpf_object__for_each_program(program, hooks->skeleton->obj) {
			int err;

			if (!bpf_program__autoload(program) || is_exit_hook(program) != exits ||
			    !belongs_to(program, &modules[index]))
				continue;
			err = attach(hooks->module_links[index], program);
			if (err)
				return err;
		}
	}
	return 0;
}

static void *attach_modules(void *context)
{
	struct hooks *hooks = context;

	for (size_t i = 0; !hooks->attach_err && i < VMLINUX; i++) {
		int err = attach_module(hooks, i);

		if (err && is_needed_now(&modules[i])) {
			hooks->attach_err = err;
			hooks->attach_message = g_strdup(error__text());
		}
	}
	return NULL;
}

int hooks__await(struct hooks *hooks)
{
	if (hooks->attacher)
		g_thread_join(g_steal_pointer(&hooks->attacher));
	return hooks->attach_err ? fail(hooks->attach_err, "%s", hooks->attach_message) : 0;
}

static int attach_all(struct hooks *hooks)
{
	struct capture_bpf *skeleton = hooks->skeleton;
	struct bpf_program *extras[] = { skeleton->progs.on_module, skeleton->progs.on_cm_attach,
					 skeleton->progs.on_cm_event };
	int err = attach(hooks->links, skeleton->progs.on_fork) ?:
			  attach(hooks->links, skeleton->progs.on_task_exit);

	/* Every verb is recorded without these, and a kernel may lack any of them. */
	for (size_t i = 0; !err && i < G_N_ELEMENTS(extras); i++)
		if (bpf_program__autoload(extras[i]))
			attach(hooks->links, extras[i]);
	/*
	 * This shows whether fentry attaches at all, while there is still time to choose kprobes.
	 */
	if (!err && attach_module(hooks, VMLINUX) && hooks->fentry[VMLINUX])
		err = -EOPNOTSUPP;
	if (!err)
		hooks->attacher = g_thread_new("attach", attach_modules, hooks);
	return err;
}

static void destroy_link(void *link)
{
	bpf_link__destroy(link);
}

static int try_open(struct hooks **result, bool kprobes_only)
{
	struct hooks *hooks = g_new0(struct hooks, 1);
	int err;

	hooks->kprobes_only = kprobes_only;
	hooks->links = g_ptr_array_new_with_free_func(destroy_link);
	for (size_t i = 0; i < MODULE_COUNT; i++)
		hooks->module_links[i] = g_ptr_array_new_with_free_func(destroy_link);
	hooks->skeleton = capture_bpf__open();
	err = hooks->skeleton ? 0 : -errno;
	if (!err) {
		choose_programs(hooks);
		err = capture_bpf__load(hooks->skeleton);
	}
	err = err ? fail_errno(err, "cannot load BPF programs") : attach_all(hooks);
	if (err)
		hooks__close(hooks);
	else
		*result = hooks;
	return err;
}

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;

	if (level == LIBBPF_DEBUG)
		return 0;
	text = g_strdup_vprintf(format, args);
	lines = g_strsplit(g_strchomp(text), "\n", -1);
	for (char **line = lines; *line; line++)
		notice("%s", *line);
	return 0;
}

int hooks__open(struct hooks **hooks, bool kprobes)
{
	libbpf_set_print(getenv("VERBTRACE_DEBUG") ? print_libbpf : NULL);
	fentry__init();
	if (!kprobes && !try_open(hooks, false))
		return 0;
	return try_open(hooks, true);
}

static void add_fds(GArray *fds, const GPtrArray *links)
{
	for (size_t i = 0; i < links->len; i++) {
		int fd = bpf_link__fd(links->pdata[i]);

		g_array_append_val(fds, fd);
	}
}

/* Each hook takes the kernel a while to remove. Between runs they do nothing, so nobody waits. */
static int remove_in_background(struct hooks *hooks)
{
	g_autoptr(GArray) fds = g_array_new(FALSE, FALSE, sizeof(int));

	add_fds(fds, hooks->links);
	for (size_t i = 0; i < MODULE_COUNT; i++)
		add_fds(fds, hooks->module_links[i]);
	return fds->len ? background__hold((int *)fds->data, fds->len) : -1;
}

void hooks__close(struct hooks *hooks)
{
	int holder;

	if (!hooks)
		return;
	hooks__await(hooks);
	holder = remove_in_background(hooks);
	for (size_t i = 0; i < MODULE_COUNT; i++)
		g_ptr_array_unref(hooks->module_links[i]);
	g_ptr_array_unref(hooks->links);
	capture_bpf__destroy(hooks->skeleton);
	g_free(hooks->attach_message);
	g_free(hooks);
	if (holder >= 0)
		close(holder);
}

/* A module with fentry hooks cannot be unloaded; one with kprobes can, and they go with it. */
bool hooks__module_loaded(struct hooks *hooks, const char *name)
{
	for (size_t i = 0; i < VMLINUX; i++) {
		if (strcmp(name, modules[i].name) != 0 || hooks->fentry[i])
			continue;
		hooks__await(hooks);
		g_ptr_array_set_size(hooks->module_links[i], 0);
		if (attach_module(hooks, i))
			notice("%s: calls to %s are not recorded", error__text(), name);
		return true;
	}
	return false;
}

bool hooks__use_fentry(const struct hooks *hooks, const char *module)
{
	return !hooks->kprobes_only && has_btf(module);
}

struct bpf_map *hooks__map(const struct hooks *hooks, const char *name)
{
	return bpf_object__find_map_by_name(hooks->skeleton->obj, name);
}

uint64_t hooks__doorbells(const struct hooks *hooks)
{
	int cpus = MAX(libbpf_num_possible_cpus(), 0);
	g_autofree uint64_t *counts = g_new0(uint64_t, cpus);
	uint64_t total = 0;
	uint32_t zero = 0;

	bpf_map__lookup_elem(hooks->skeleton->maps.doorbells, &zero, sizeof(zero), counts,
			     cpus * sizeof(*counts), 0);
	for (int cpu = 0; cpu < cpus; cpu++)
		total += counts[cpu];
	return total;
}

/* The kernel skips a program while a task that it preempted on that CPU is inside it. */
uint64_t hooks__misses(const struct hooks *hooks)
{
	struct bpf_program *program;
	uint64_t total = 0;

	bpf_object__for_each_program(program, hooks->skeleton->obj) {
		struct bpf_prog_info info = { 0 };
		uint32_t size = sizeof(info);

		/* A missed exit is counted by the thread's next entry. */
		if (bpf_program__autoload(program) && !is_exit_hook(program) &&
		    !bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size))
			total += info.recursion_misses;
	}
	return total;
}
