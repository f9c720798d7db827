/* Loads the capture's BPF object and attaches it to the RDMA modules, whenever they are there. */
#include "recording/capture/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "recording/capture/fentry.h"
#include "recording/capture/probe_set.h"
#include "recording/host/bpf_compat.h"
#include "recording/host/features.h"
#include "records.h"
#include "util/error.h"
#include "util/sysfs.h"

#include "capture.skel.h"

/* The parts of the kernel whose hooks come and go together. */
enum part {
	PART_UVERBS,
	PART_CM,
	PART_KERNEL,
	PART_COUNT
};

static const struct {
	const char *module;
	const char *present; /* exists while it is loaded or built in */
} parts[PART_COUNT] = {
	[PART_UVERBS] = { "ib_uverbs", "/sys/class/infiniband_verbs" },
	[PART_CM] = { "rdma_ucm", "/sys/class/misc/rdma_cm" },
};

/* One way to load the programs. Where it fails, the next is tried. */
struct attempt {
	bool fentry;
	bool last;
};

struct hooks {
	struct capture_bpf *skeleton;
	struct attempt attempt;
	bool fentry[PART_COUNT];
	struct probe_set *probes[PART_COUNT];
	uint64_t spared_forks; /* skips that a spare program made up for, at the last count */
	json_t *missing;
	GThread *attacher;
	int attach_err;
	char *attach_message;
};

static bool exists(const char *directory, const char *name, const char *suffix)
{
	g_autofree char *path = g_strconcat(directory, name, suffix, NULL);

	return !access(path, F_OK);
}

static bool is_present(enum part part)
{
	return !access(parts[part].present, F_OK);
}

static bool has_btf(enum part part)
{
	if (part == PART_KERNEL)
		return fentry__can_find(&kernel_functions[KERNEL_OPEN_PATH]);
	return exists("/sys/kernel/btf/", parts[part].module, "") ||
	       (is_present(part) && !exists("/sys/module/", parts[part].module, "/initstate"));
}

static enum part part_of(const char *module)
{
	enum part part = 0;

	while (part < PART_KERNEL && strcmp(module, parts[part].module) != 0)
		part++;
	return part;
}

/* An fentry program without a target fails the whole load, and a kprobe only its own attachment. */
static bool uses_fentry(const struct hooks *hooks, const struct kernel_function *function)
{
	enum part part = part_of(function->module);

	return hooks->fentry[part] && (part != PART_KERNEL || fentry__can_find(function));
}

void hooks__choose_programs(const struct hooks *hooks, struct bpf_object *object)
{
	struct bpf_program *program;

	bpf_object__for_each_program(program, object) {
		const char *section = bpf_program__section_name(program);
		bool fentry = strstr(section, "fentry/") || strstr(section, "fexit/");

		if ((fentry || bpf_program__type(program) == BPF_PROG_TYPE_KPROBE) &&
		    fentry != uses_fentry(hooks, program__function(program)))
			bpf_program__set_autoload(program, false);
	}
}

void hooks__report_missing(struct hooks *hooks, const struct kernel_function *function)
{
	if (json_object_get(hooks->missing, *function->names))
		return;
	json_object_set_new(hooks->missing, *function->names, json_string(function->shows));
	notice("%s are not recorded: %s", function->shows, error__text());
}

/*
 * Every verb is recorded without the other hooks outside the RDMA modules. Those on opens show
 * whether this kind of hook attaches at all, while another can still be chosen.
 */
static bool is_fatal(const struct hooks *hooks, const struct kernel_function *function, int err)
{
	enum kernel_function_id id = function - kernel_functions;

	return part_of(function->module) != PART_KERNEL || id == KERNEL_TASK_FORK ||
	       id == KERNEL_TASK_EXIT ||
	       (id == KERNEL_OPEN_PATH && err != -ENOENT && !hooks->attempt.last);
}

/* Exits come first, so that a call whose entry was seen is always finished. */
static int attach_part(struct hooks *hooks, enum part part)
{
	struct bpf_program *program;

	for (int exits = 1; exits >= 0; exits--) {
		bpf_object__for_each_program(program, hooks->skeleton->obj) {
			const struct kernel_function *function = program__function(program);
			int err;

			if (!function || !bpf_program__autoload(program) ||
			    part_of(function->module) != part ||
			    program__runs_on_return(program) != exits ||
			    (part == PART_KERNEL &&
			     json_object_get(hooks->missing, *function->names)))
				continue;
			err = probe_set__attach(hooks->probes[part], program, NULL);
			if (err && is_fatal(hooks, function, err))
				return err;
			if (err)
				hooks__report_missing(hooks, function);
		}
	}
	return 0;
}

static void *attach_modules(void *context)
{
	struct hooks *hooks = context;

	for (enum part part = 0; !hooks->attach_err && part < PART_KERNEL; part++) {
		hooks->attach_err = is_present(part) ? attach_part(hooks, part) : 0;
		if (hooks->attach_err)
			hooks->attach_message = g_strdup(error__text());
	}
	return NULL;
}

int hooks__await(struct hooks *hooks)
{
	if (hooks->attacher)
		g_thread_join(g_steal_pointer(&hooks->attacher));
	return hooks->attach_err ? fail(hooks->attach_err, "%s", hooks->attach_message) : 0;
}

/*
 * An fentry program can be preempted, and until it goes on, the kernel skips it for every other
 * task on that CPU. A kprobe cannot be. If the present model is hidden, the worst is assumed.
 */
static bool may_preempt(void)
{
	g_autofree char *model = sysfs__read("/sys/kernel/debug/sched/preempt");
	struct utsname kernel;

	if (model)
		return !strstr(model, "(none)") && !strstr(model, "(voluntary)");
	return uname(&kernel) || strstr(kernel.version, "PREEMPT");
}

static bool may_skip_entries(const struct hooks *hooks)
{
	return memchr(hooks->fentry, false, sizeof(hooks->fentry)) || may_preempt();
}

static int load(struct hooks *hooks)
{
	static const struct kernel_function quiet_lines = {
		.names = { "printk" }, .shows = "the less urgent log lines of failures"
	};
	struct capture_bpf *skeleton = hooks->skeleton = capture_bpf__open();
	int err = skeleton ? 0 : -errno;

	if (!err) {
		hooks__control(hooks)->may_skip_entries = may_skip_entries(hooks);
		hooks__choose_programs(hooks, skeleton->obj);
		bpf_program__set_autoload(skeleton->progs.on_cm_attach, is_present(PART_CM));
		bpf_program__set_autoload(skeleton->progs.on_cm_event, is_present(PART_CM));
		err = bpf_compat__adapt(skeleton->obj) ?: capture_bpf__load(skeleton);
	}
	err = err ? fail_errno(err, "cannot load BPF programs") : attach_part(hooks, PART_KERNEL);
	if (!err && feature__require(FEATURE_LOG_LINES))
		hooks__report_missing(hooks, &quiet_lines);
	return err;
}

static int try_open(struct hooks **result, struct attempt attempt)
{
	struct hooks *hooks = g_new(struct hooks, 1);
	int err;

	*hooks = (struct hooks){ .attempt = attempt, .missing = json_object() };
	for (enum part part = 0; part < PART_COUNT; part++) {
		hooks->fentry[part] = attempt.fentry && has_btf(part);
		hooks->probes[part] = probe_set__new();
	}
	err = load(hooks);
	if (err) {
		hooks__close(hooks);
		return err;
	}
	hooks->attacher = g_thread_new("attach", attach_modules, hooks);
	*result = hooks;
	return 0;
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

int hooks__open(struct hooks **hooks, enum hook_kind kind)
{
	bool fentry = kind == HOOKS_FENTRY || (kind == HOOKS_AUTO && !may_preempt());
	int err;

	libbpf_set_print(getenv("VERBTRACE_DEBUG") ? print_libbpf : NULL);
	fentry__init();
	err = try_open(hooks, (struct attempt){ fentry, kind == HOOKS_FENTRY });
	if (!err || kind == HOOKS_FENTRY)
		return err;
	if (kind == HOOKS_AUTO && !try_open(hooks, (struct attempt){ !fentry })) {
		if (!fentry)
			notice("kprobes do not work here, and fentry may lose calls on a preemptible kernel");
		return 0;
	}
	return try_open(hooks, (struct attempt){ .last = true });
}

void hooks__close(struct hooks *hooks)
{
	if (!hooks)
		return;
	hooks__await(hooks);
	for (enum part part = 0; part < PART_COUNT; part++)
		probe_set__remove(hooks->probes[part]);
	capture_bpf__destroy(hooks->skeleton);
	json_decref(hooks->missing);
	g_free(hooks->attach_message);
	g_free(hooks);
}

/* A module with fentry hooks cannot be unloaded; one with kprobes can, and they go with it. */
bool hooks__module_loaded(struct hooks *hooks, const char *name)
{
	enum part part = part_of(name);

	if (part == PART_KERNEL || hooks->fentry[part])
		return false;
	hooks__await(hooks);
	probe_set__remove(hooks->probes[part]);
	hooks->probes[part] = probe_set__new();
	if (attach_part(hooks, part))
		hooks__report_missing(
			hooks,
			&kernel_functions[part == PART_CM ? KERNEL_CM_WRITE : KERNEL_UVERBS_IOCTL]);
	return true;
}

bool hooks__are_unpreempted_fentry(const struct hooks *hooks)
{
	return hooks->fentry[PART_UVERBS] && !may_preempt();
}

json_t *hooks__facts(const struct hooks *hooks)
{
	return json_pack("{ss so*}", "hooks", hooks->fentry[PART_UVERBS] ? "fentry" : "kprobes",
			 "unhooked",
			 json_object_size(hooks->missing) ? json_copy(hooks->missing) : NULL);
}

struct bpf_map *hooks__map(const struct hooks *hooks, const char *name)
{
	return bpf_object__find_map_by_name(hooks->skeleton->obj, name);
}

struct capture_control *hooks__control(const struct hooks *hooks)
{
	return &hooks->skeleton->data_control->control;
}

FILE *hooks__list_threads(struct hooks *hooks)
{
	static const struct kernel_function iterator = { .names = { "bpf_iter_task" },
							 .shows = "threads that hang" };
	struct bpf_link **link = &hooks->skeleton->links.list_threads;
	int fd;

	*link = *link ?: bpf_program__attach_iter(hooks->skeleton->progs.list_threads, NULL);
	fd = *link ? bpf_iter_create(bpf_link__fd(*link)) : -errno;
	if (fd >= 0)
		return fdopen(fd, "r");
	fail_errno(fd, "cannot list the kernel's tasks");
	hooks__report_missing(hooks, &iterator);
	return NULL;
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

/* A fork is missed only if all of its programs are skipped. */
static uint64_t count_spared_forks(const struct capture_bpf *skeleton)
{
	uint64_t first = program__skips(skeleton->progs.on_fork);
	uint64_t second = program__skips(skeleton->progs.on_fork_second);
	uint64_t third = program__skips(skeleton->progs.on_fork_third);

	return first + second + third - MIN(first, MIN(second, third));
}

/* A skipped exit is counted by the thread's next entry. */
uint64_t hooks__take_skips(struct hooks *hooks)
{
	uint64_t total = hooks->spared_forks;

	hooks__await(hooks);
	hooks->spared_forks = count_spared_forks(hooks->skeleton);
	for (enum part part = 0; part < PART_COUNT; part++)
		total += probe_set__take_skips(hooks->probes[part]);
	return total - MIN(total, hooks->spared_forks);
}
