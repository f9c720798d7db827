/* Follows one value forward through a function's registers, along every branch. */
#include "locate/code/uses.h"

static uint32_t holders_after(const struct insn *insn, uint32_t holders)
{
	uint32_t copies = 0;

	for_each_effect(effect, insn)
		if (effect->operation == OP_MOVE && effect->a.size == sizeof(uint64_t) &&
		    holders & operand__bit(&effect->a))
			copies |= operand__bit(&effect->to);
	return (holders & ~insn->writes) | copies;
}

static void add_uses(GArray *uses, const struct arch *arch, const struct insn *call,
		     uint32_t holders)
{
	for (int n = 0; n < arch->argument_count; n++)
		if (holders >> arch->arguments[n] & 1)
			g_array_append_vals(uses, &(struct use_as_argument){ call, n }, 1);
}

GArray *code__uses_as_argument(const struct code *code, const struct insn *start, uint32_t holders)
{
	GArray *uses = g_array_new(false, false, sizeof(struct use_as_argument));
	g_autofree uint32_t *before = g_new0(uint32_t, code->count);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();

	before[start - code->insns] = holders;
	g_ptr_array_add(pending, (void *)start);
	while (pending->len) {
		const struct insn *insn = g_ptr_array_steal_index(pending, pending->len - 1);
		uint32_t after = holders_after(insn, before[insn - code->insns]);
		bool leaves;
		g_autoptr(GPtrArray) successors = code__successors(code, insn, &leaves);

		if (insn->target && (insn->kind == INSN_CALL || leaves))
			add_uses(uses, code->arch, insn, before[insn - code->insns]);
		for (guint i = 0; i < successors->len; i++) {
			const struct insn *next = successors->pdata[i];

			if (after & ~before[next - code->insns])
				g_ptr_array_add(pending, (void *)next);
			before[next - code->insns] |= after;
		}
	}
	return uses;
}
