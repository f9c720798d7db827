/* An fexit program is tied to one function when it is loaded, so each function gets its own. */
#include "recording/origins/origin_hooks.h"

#include "locate/binary/types.h"
#include "model/list.h"
#include "recording/capture/fentry.h"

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

bool origin_hooks__are_possible(const struct origin_plan *plan, const struct hooks *hooks)
{
	return plan->hookable->len && hooks__are_unpreempted_fentry(hooks) &&
	       trampolines_are_called();
}

void origin_hooks__attach(const struct origin_plan *plan, const struct bpf_program *program,
			  struct probe_set *set, GHashTable *hooked)
{
	for_each_element(const struct hookable_function, function, plan->hookable) {
		struct kernel_function target = { function->module, { function->name } };
		int copy = kernel__btf(function->module) ? fentry__load_copy(program, &target) : -1;

		if (copy >= 0 && !probe_set__attach_loaded(set, copy))
			g_hash_table_insert(hooked, GSIZE_TO_POINTER(function->address),
					    (void *)function->module);
	}
}
