/* An fexit program is tied to one function when it is loaded, so each function gets its own. */
#include "recording/origins/origin_hooks.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "locate/binary/types.h"
#include "model/list.h"
#include "recording/capture/fentry.h"

struct origin_hooks {
	GArray *functions; /* struct hookable_function */
	GArray *programs; /* the descriptors of those that are attached */
};

static struct kernel_function target_of(const struct hookable_function *function)
{
	return (struct kernel_function){ function->module, { function->name } };
}

/*
 * Since Linux 6.19 a function jumps to its trampoline, and so leaves no frame by which that could
 * be told on a stack. The function that patches the jump in got a fifth parameter for it.
 */
static bool trampolines_are_called(void)
{
	struct type poke = type__of_function("vmlinux", "bpf_arch_text_poke");
	const char *name;

	return poke.id && !type__parameter(poke, 4, &name).id;
}

struct origin_hooks *origin_hooks__new(struct origin_plan *plan)
{
	struct origin_hooks *hooks;

	if (!plan->hookable->len || !trampolines_are_called())
		return NULL;
	hooks = g_new(struct origin_hooks, 1);
	hooks->functions = g_array_new(FALSE, FALSE, sizeof(struct hookable_function));
	hooks->programs = g_array_new(FALSE, FALSE, sizeof(int));
	for_each_element(const struct hookable_function, function, plan->hookable) {
		struct kernel_function target = target_of(function);

		if (!kernel__btf(function->module) || !fentry__can_find(&target))
			continue;
		g_array_append_vals(hooks->functions, function, 1);
		g_ptr_array_remove(plan->common, GSIZE_TO_POINTER(function->address));
	}
	return hooks;
}

void origin_hooks__attach(struct origin_hooks *hooks, const struct bpf_program *program,
			  struct probe_set *set, GHashTable *hooked)
{
	for_each_element(const struct hookable_function, function, hooks->functions) {
		struct kernel_function target = target_of(function);
		int copy = fentry__load_copy(program, &target);
		int link = copy < 0 ? copy : bpf_raw_tracepoint_open(NULL, copy);

		if (link >= 0) {
			probe_set__add_link_fd(set, link);
			g_array_append_val(hooks->programs, copy);
			g_hash_table_insert(hooked, GSIZE_TO_POINTER(function->address),
					    (void *)function->module);
		} else if (copy >= 0) {
			close(copy);
		}
	}
}

uint64_t origin_hooks__skips(const struct origin_hooks *hooks)
{
	uint64_t total = 0;

	if (hooks)
		for_each_element(const int, program, hooks->programs)
			total += program_fd__skips(*program);
	return total;
}

void origin_hooks__free(struct origin_hooks *hooks)
{
	if (!hooks)
		return;
	for_each_element(const int, program, hooks->programs)
		close(*program);
	g_array_unref(hooks->programs);
	g_array_unref(hooks->functions);
	g_free(hooks);
}
