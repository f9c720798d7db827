/* The injector's BPF programs: loads those that the rules need, and attaches them for a run. */
#include "inject/hooks.h"

#include <errno.h>
#include <string.h>

#include "capture/features.h"
#include "inject.skel.h"
#include "util/error.h"

/* An exit's program comes before its entry's, so that no verdict is left standing. */
static const struct {
	const char *name;
	enum hook group;
} programs[] = {
	{ "end_ioctl", HOOK_UVERBS },	     { "begin_ioctl", HOOK_UVERBS },
	{ "end_uverbs_write", HOOK_UVERBS }, { "begin_uverbs_write", HOOK_UVERBS },
	{ "end_cm_write", HOOK_CM },	     { "begin_cm_write", HOOK_CM },
	{ "end_mmap", HOOK_MMAP },	     { "begin_mmap", HOOK_MMAP },
	{ "answer", HOOK_MODULE },	     { "refuse_ioctl", HOOK_LSM },
	{ "refuse_write", HOOK_LSM },	     { "refuse_open", HOOK_LSM_OPEN },
};

struct hooks {
	struct inject_bpf *bpf;
	struct bpf_link *links[G_N_ELEMENTS(programs)];
};

unsigned hooks__needed(const struct inject_rule *rule)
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

static struct bpf_program *program(const struct hooks *hooks, size_t index)
{
	return bpf_object__find_program_by_name(hooks->bpf->obj, programs[index].name);
}

static int check_host(unsigned groups)
{
	if ((groups & HOOK_CM) && !feature__present(FEATURE_RDMA_CM))
		return feature__require(FEATURE_RDMA_CM);
	return feature__require(FEATURE_MODULE_BTF) ?: feature__require(FEATURE_FENTRY);
}

static int load(struct hooks *hooks, struct capture *capture, unsigned groups)
{
	int err;

	hooks->bpf = inject_bpf__open();
	if (!hooks->bpf)
		return fail_errno(-errno, "cannot open the injector's BPF programs");
	hooks->bpf->rodata->changes_replies = groups & HOOK_REPLIES;
	for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
		bpf_program__set_autoload(program(hooks, i), groups & programs[i].group);
	err = capture__share_maps(capture, hooks->bpf->obj);
	if (err)
		return err;
	err = inject_bpf__load(hooks->bpf);
	if (err)
		return check_host(groups) ?:
			       fail_errno(err, "cannot load the injector's BPF programs");
	return 0;
}

int hooks__load(struct hooks **hooks, struct capture *capture, unsigned groups)
{
	int err;

	*hooks = g_new0(struct hooks, 1);
	err = load(*hooks, capture, groups);
	if (err)
		g_clear_pointer(hooks, hooks__free);
	return err;
}

static void destroy_links(struct hooks *hooks)
{
	hooks->bpf->bss->rule_count = 0;
	for (size_t i = G_N_ELEMENTS(programs); i-- > 0;)
		g_clear_pointer(&hooks->links[i], bpf_link__destroy);
}

int hooks__attach(struct hooks *hooks, const struct inject_rule *rules, size_t count)
{
	struct inject_bpf__bss *shared = hooks->bpf->bss;
	unsigned groups = 0;

	for (size_t i = 0; i < count; i++)
		groups |= hooks__needed(&rules[i]);
	memcpy(shared->rules, rules, count * sizeof(*rules));
	memset(shared->counts, 0, sizeof(shared->counts));
	shared->lsm_matches = groups & HOOK_LSM;
	for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
		if (!(groups & programs[i].group))
			continue;
		hooks->links[i] = bpf_program__attach(program(hooks, i));
		if (!hooks->links[i]) {
			int err = fail_errno(-errno, "cannot attach to %s",
					     bpf_program__section_name(program(hooks, i)));

			destroy_links(hooks);
			return err;
		}
	}
	shared->rule_count = count;
	return 0;
}

void hooks__detach(struct hooks *hooks, struct inject_counts *counts)
{
	size_t count = hooks->bpf->bss->rule_count;

	destroy_links(hooks);
	memcpy(counts, hooks->bpf->bss->counts, count * sizeof(*counts));
}

void hooks__free(struct hooks *hooks)
{
	if (!hooks)
		return;
	inject_bpf__destroy(hooks->bpf);
	g_free(hooks);
}
