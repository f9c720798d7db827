/* The injector's BPF programs: loads and attaches those that the rules need. */
#include "reproduction/inject/programs.h"

#include <errno.h>
#include <string.h>

#include "recording/capture/probe_set.h"
#include "recording/host/features.h"
#include "util/error.h"

#include "inject.skel.h"

/* By what their sections end with. */
static const struct {
	const char *place;
	enum hook_group group;
} known[] = {
	{ "/ib_uverbs_ioctl", HOOK_UVERBS }, { "/ib_uverbs_write", HOOK_UVERBS },
	{ "/ucma_write", HOOK_CM },	     { "/ib_uverbs_mmap", HOOK_MMAP },
	{ "/verbtrace_ask", HOOK_MODULE },   { "/file_ioctl", HOOK_LSM },
	{ "/file_permission", HOOK_LSM },    { "/file_open", HOOK_LSM_OPEN },
};

struct programs {
	struct inject_bpf *bpf;
	struct capture *capture;
	struct probe_set *probes;
	struct bpf_link *to_module; /* apart, so that the module can be unloaded at once */
};

unsigned programs__needed(const struct inject_rule *rule)
{
	enum ring_route route = rule->forms[0].route;
	unsigned groups = rule->operation ? HOOK_MODULE : 0;

	if (route == RING_ROUTE_KERNEL)
		return groups | HOOK_CONSUMERS;
	if (rule->err && !rule->operation)
		return route == RING_ROUTE_OPEN ? HOOK_LSM_OPEN : HOOK_LSM;
	if (rule->patch_count || rule->replaces)
		groups |= HOOK_REPLIES;
	if (route == RING_ROUTE_MMAP)
		return groups | HOOK_MMAP;
	return groups | (route == RING_ROUTE_CM ? HOOK_CM : HOOK_UVERBS);
}

unsigned programs__needed_for_steps(void)
{
	return HOOK_STEPS | HOOK_MODULE | HOOK_UVERBS | HOOK_MMAP |
	       (feature__present(FEATURE_RDMA_CM) ? HOOK_CM : 0);
}

static enum hook_group group_of(const struct bpf_program *program)
{
	size_t i = 0;

	while (!g_str_has_suffix(bpf_program__section_name(program), known[i].place))
		i++;
	return known[i].group;
}

static int check_host(unsigned groups)
{
	if ((groups & HOOK_CM) && !feature__present(FEATURE_RDMA_CM))
		return feature__require(FEATURE_RDMA_CM);
	return feature__require(groups & (HOOK_LSM | HOOK_LSM_OPEN) ? FEATURE_BPF_LSM :
								      FEATURE_KPROBES);
}

static int load(struct programs *programs, struct capture *capture, unsigned groups)
{
	struct bpf_program *program;
	int err;

	programs->bpf = inject_bpf__open();
	if (!programs->bpf)
		return fail_errno(-errno, "cannot open the injector's BPF programs");
	programs->bpf->rodata->changes_replies = groups & HOOK_REPLIES;
	programs->bpf->rodata->lsm_matches = groups & HOOK_LSM;
	programs->bpf->rodata->watches_steps = groups & HOOK_STEPS;
	programs->bpf->rodata->faults_consumers = groups & HOOK_CONSUMERS;
	bpf_object__for_each_program(program, programs->bpf->obj)
		bpf_program__set_autoload(program, groups & group_of(program));
	hooks__choose_programs(capture__hooks(capture), programs->bpf->obj);
	err = capture__share_maps(capture, programs->bpf->obj);
	if (err)
		return err;
	err = inject_bpf__load(programs->bpf);
	if (err)
		return check_host(groups) ?:
			       fail_errno(err, "cannot load the injector's BPF programs");
	return 0;
}

/* Exits come first, so that no decision outlasts its call. */
static int attach(struct programs *programs, unsigned groups)
{
	struct bpf_program *program, *answer = programs->bpf->progs.answer;
	int err = 0;

	for (int exits = 1; exits >= 0; exits--)
		bpf_object__for_each_program(program, programs->bpf->obj)
			if (!err && program != answer && bpf_program__autoload(program) &&
			    program__runs_on_return(program) == exits)
				err = probe_set__attach(programs->probes, program, NULL);
	if (err)
		return check_host(groups) ?: err;
	if (!(groups & HOOK_MODULE))
		return 0;
	programs->to_module = bpf_program__attach(answer);
	return programs->to_module ? 0 : fail_errno(-errno, "cannot attach to verbtrace.ko");
}

int programs__open(struct programs **programs, struct capture *capture, unsigned groups)
{
	int err;

	*programs = g_new0(struct programs, 1);
	(*programs)->capture = capture;
	(*programs)->probes = probe_set__new();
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
	capture__count_skips(programs->capture, probe_set__take_skips(programs->probes));
}

void programs__close(struct programs *programs)
{
	if (!programs)
		return;
	bpf_link__destroy(programs->to_module);
	probe_set__remove(programs->probes);
	inject_bpf__destroy(programs->bpf);
	g_free(programs);
}
