/* Probes each instruction of the driver that can set the status, and sees which one does. */
#include "locate/path/setter.h"

#include <errno.h>

#include "util/error.h"

#define STATUS_BYTES 4

/* Where several ways are seen, the later one in this list tells more. */
enum way {
	WAY_NONE,
	WAY_ARGUMENT, /* a call may only pass on what was stored before */
	WAY_WIDE_STORE, /* of the status and its neighbour at once, or of another struct's member */
	WAY_STORE,
};

static bool is_sought(const struct setter *setter, uint32_t status)
{
	return status < 32 && setter->statuses & 1U << status;
}

static enum way way_of(const struct setter *setter, const struct code *code,
		       const struct insn *insn, struct insn_operand *source)
{
	const struct symbol *callee = code__callee(code, insn);

	for_each_element(const struct status_holder, holder, setter->holders) {
		if (holder->function && callee && callee->address == insn->target &&
		    g_str_equal(callee->name, holder->function)) {
			*source = operand__register(code->arch->arguments[holder->argument],
						    STATUS_BYTES);
			return WAY_ARGUMENT;
		}
		for_each_effect(effect, insn) {
			const struct insn_operand *to = &effect->to;

			if (holder->function || effect->operation != OP_MOVE ||
			    to->kind != OPERAND_MEMORY || to->value != holder->offset ||
			    to->size < STATUS_BYTES || to->base == code->arch->stack)
				continue;
			*source = effect->a;
			if (source->kind == OPERAND_REGISTER ||
			    (source->kind == OPERAND_IMMEDIATE && is_sought(setter, source->value)))
				return to->size == STATUS_BYTES ? WAY_STORE : WAY_WIDE_STORE;
		}
	}
	return WAY_NONE;
}

struct insn_operand setter__source(const struct setter *setter, const struct hit *hit)
{
	struct insn_operand source = { 0 };

	return way_of(setter, hit->probe->code, hit->probe->insn, &source) ?
		       source :
		       operand__immediate(0, STATUS_BYTES);
}

uint32_t setter__status(const struct setter *setter, const struct hit *hit)
{
	struct insn_operand source = setter__source(setter, hit);
	uint32_t status = hit__operand(hit, &source);

	return is_sought(setter, status) ? status : 0;
}

static void add_probes(const struct setter *setter, struct plan *plan)
{
	size_t count;
	const struct symbol *symbols = image__symbols(setter->image, &count);
	struct insn_operand unused;
	const struct code *code;

	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++) {
		if (symbol->kind != SYMBOL_FUNCTION || symbol->hot ||
		    plan__decode(plan, symbol, &code))
			continue;
		for (size_t i = 0; i < code->count; i++)
			if (way_of(setter, code, &code->insns[i], &unused))
				plan__add(plan, code, &code->insns[i], false);
	}
}

int setter__find(const struct setter *setter, struct plan *plan, const struct hit *hits,
		 size_t count, const struct hit **found)
{
	const struct hit *rival = NULL;
	struct insn_operand unused;
	enum way best = WAY_NONE;

	if (!plan__requests(plan))
		add_probes(setter, plan);
	for (const struct hit *hit = hits; hit < hits + count; hit++) {
		enum way way = setter__status(setter, hit) ?
				       way_of(setter, hit->probe->code, hit->probe->insn, &unused) :
				       WAY_NONE;

		if (way > best) {
			best = way;
			*found = hit;
			rival = NULL;
		} else if (way && way == best && hit->probe != (*found)->probe) {
			rival = hit;
		}
	}
	if (!best)
		return fail(-ENOENT, "no instruction of %s was seen to set that status",
			    image__name(setter->image));
	return rival ? fail(-EEXIST, "several places in %s set that status during the run",
			    image__name(setter->image)) :
		       0;
}
