/* The injector's BPF programs: loads and attaches those that the rules need. */
#include "reproduction/inject/programs.h"

#include <errno.h>
#include <string.h>

#include "recording/capture/probe_set.h"
#include "recording/host/features.h"
#include "util/error.h"

#include "inject.skel.h"

/* An exit's program comes before its entry's, so that no verdict is left standing. */
static const struct {
	const char *name;
	enum hook group;
} known[] = {
	{ "end_ioctl", HOOK_UVERBS },	     { "begin_ioctl", HOOK_UVERBS },
	{ "end_uverbs_write", HOOK_UVERBS }, { "begin_uverbs_write", HOOK_UVERBS },
	{ "end_cm_write", HOOK_CM },	     { "begin_cm_write", HOOK_CM },
	{ "end_mmap", HOOK_MMAP },	     { "begin_mmap", HOOK_MMAP },
	{ "answer", HOOK_MODULE },	     { "refuse_ioctl", HOOK_LSM },
	{ "refuse_write", HOOK_LSM },	     { "refuse_open", HOOK_LSM_OPEN },
};

struct programs {
	struct inject_bpf *bpf;
	GPtrArray *links;
	struct bpf_link *to_module; /* apart, so that the module can be unloaded at once */
};

unsigned programs__needed(const struct inject_rule *rule)
{
	enum ring_route route = rule->forms[0].route;
	unsigned groups = rule->operation ? HOOK_MODULE : 0;

	if (rule->err && !rule->operation)
		return route == RING_ROUTE_OPEN ? HOOK_LSM_OPEN : HOOK_LSM;
	if (rule->patch_count || rule->replaces)
		groups |= HOOK_REPLIES;
	if (route == RING_ROUTE_MMAP)
		return groups | HOOK_MMAP;
	return groups | (route == RING_ROUTE_CM ? HOOK_CM : HOOK_UVERBS);
}

static struct bpf_program *program(const struct programs *programs, size_t index)
{
	return bpf_object__find_program_by_name(programs->bpf->obj, known[index].name);
}

static int check_host(unsigned groups)
{
	if ((groups & HOOK_CM) && !feature__present(FEATURE_RDMA_CM))
		return feature__require(FEATURE_RDMA_CM);
	return feature__require(FEATURE_MODULE_BTF) ?: feature__require(FEATURE_FENTRY);
}

static int load(struct programs *programs, struct capture *capture, unsigned groups)
{
	int err;

	programs->bpf = inject_bpf__open();
	if (!programs->bpf)
		return fail_errno(-errno, "cannot open the injector's BPF programs");
	programs->bpf->rodata->changes_replies = groups & HOOK_REPLIES;
	programs->bpf->rodata->lsm_matches = groups & HOOK_LSM;
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++)
		bpf_program__set_autoload(program(programs, i), groups & known[i].group);
	err = capture__share_maps(capture, programs->bpf->obj);
	if (err)
		return err;
	err = inject_bpf__load(programs->bpf);
	if (err)
		return check_host(groups) ?:
			       fail_errno(err, "cannot load the injector's BPF programs");
	return 0;
}

static int attach(struct programs *programs, unsigned groups)
{
	for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
		struct bpf_link *link;

		if (!(groups & known[i].group))
			continue;
		link = bpf_program__attach(program(programs, i));
		if (!link)
			return fail_errno(-errno, "cannot attach to %s",
					  bpf_program__section_name(program(programs, i)));
		if (known[i].group == HOOK_MODULE)
			programs->to_module = link;
		else
			g_ptr_array_add(programs->links, link);
	}
	return 0;
}

int programs__open(struct programs **programs, struct capture *capture, unsigned groups)
{
	int err;

	*programs = g_new0(struct programs, 1);
	(*programs)->links = g_ptr_array_new();
	err = load(*programs, capture, groups) ?: attach(*programs, groups);
	if (err)
		g_clear_pointer(programs, programs__close);
	return err;
}

void programs__start(struct programs *programs, const struct inject_rule *rules, size_t count)
{
	struct inject_bpf__bss *shared = programs->bpf->bss;

	memcpy(shared->rules, rules, count * sizeof(*rules));
	memset(shared->counts, 0, sizeof(shared->counts));
	shared->rule_count = count;
}

void programs__stop(struct programs *programs, struct inject_counts *counts)
{
	struct inject_bpf__bss *shared = programs->bpf->bss;

	memcpy(counts, shared->counts, shared->rule_count * sizeof(*counts));
	shared->rule_count = 0;
}

void programs__close(struct programs *programs)
{
	if (!programs)
		return;
	bpf_link__destroy(programs->to_module);
	probe_set__remove(programs->links);
	inject_bpf__destroy(programs->bpf);
	g_free(programs);
}
