/*
 * The core takes a granted size from a struct that it handed to the driver. The operation's
 * arguments tell where that is, so the store is known by its address, even in a module that has no
 * types.
 */
#include "locate/path/lowering.h"

#include "locate/binary/types.h"
#include "model/list.h"

#define SIZE_BYTES 4
#define MAX_PLACES 4

/* The member is this far into what an argument of the operation points to. */
struct place {
	int argument;
	int64_t offset;
};

struct search {
	const struct lowering *lowering;
	struct place places[MAX_PLACES];
	size_t count;
	int64_t furthest; /* of their offsets */
};

static void find_places(struct search *search)
{
	struct type operations = type__of_struct("vmlinux", "ib_device_ops"), parameter;
	struct type prototype =
		type__target(type__of_member(operations, search->lowering->operation));
	g_autoptr(GString) path = g_string_new(NULL);
	struct member member;
	const char *unused;

	for (int i = 0; (parameter = type__parameter(prototype, i, &unused)).id; i++) {
		struct type object = type__target(parameter);

		for (uint64_t at = 0; at < type__size(object) && search->count < MAX_PLACES;
		     at += SIZE_BYTES) {
			if (!type__find_member(object, (struct access){ 8 * at, 8 * SIZE_BYTES },
					       path, &member) ||
			    g_strcmp0(member.name, search->lowering->member) != 0)
				continue;
			search->places[search->count++] = (struct place){ i, at };
			search->furthest = MAX(search->furthest, (int64_t)at);
		}
	}
}

/* Whether @effect can leave the granted size there, by a pointer to the struct or into it. */
static bool may_store(const struct search *search, const struct code *code,
		      const struct effect *effect)
{
	const struct insn_operand *to = &effect->to;
	uint32_t granted = search->lowering->granted;
	uint64_t fixed = effect->a.value;

	return to->kind == OPERAND_MEMORY && to->size >= SIZE_BYTES && !to->unreadable &&
	       to->base != REGISTER_NONE && to->base != code->arch->stack &&
	       to->value <= search->furthest && effect->operation != OP_UNKNOWN &&
	       (effect->a.kind != OPERAND_IMMEDIATE || (uint32_t)fixed == granted ||
		(to->size > SIZE_BYTES && fixed >> 32 == granted));
}

/* The store that left the granted size at @address. Later stores of it only repeat it. */
static struct store store_at(const struct search *search, uint64_t address, const struct hit *hit,
			     const struct hit *end)
{
	struct store found = {};

	for (; hit < end; hit++) {
		for_each_effect(effect, hit->probe->insn) {
			uint64_t skipped = may_store(search, hit->probe->code, effect) ?
						   address - hit__operand(hit, &effect->to) :
						   UINT64_MAX;

			if (skipped >= effect->to.size)
				continue;
			if (effect->operation == OP_MOVE &&
			    (uint32_t)(hit__operand(hit, &effect->a) >> 8 * skipped) !=
				    search->lowering->granted)
				found.hit = NULL;
			else if (effect->operation != OP_MOVE || !found.hit)
				found = (struct store){ hit, effect, skipped };
		}
	}
	return found;
}

struct store lowering__find_store(const struct lowering *lowering, struct plan *plan,
				  const struct hit *hits, size_t count)
{
	struct search search = { lowering };
	struct store found = {};
	const struct code *code;

	find_places(&search);
	for_each_pointer(const struct symbol, function, lowering->entries)
		if (!plan__decode(plan, function, &code))
			plan__add(plan, code, code__entry(code), false);
	for_each_pointer(const struct symbol, function, lowering->functions)
		for (size_t i = 0; !plan__decode(plan, function, &code) && i < code->count; i++)
			for_each_effect(effect, &code->insns[i])
				if (may_store(&search, code, effect))
					plan__add(plan, code, &code->insns[i], false);
	/* The core may call other operations as well, so each entry is tried as the one. */
	for (const struct hit *entry = hits; entry < hits + count && !found.hit; entry++) {
		code = entry->probe->code;
		if (entry->probe->insn != code__entry(code) ||
		    !g_ptr_array_find(lowering->entries, code->function, NULL))
			continue;
		/* query_qp answers in two structs, and one is often a copy of the other. */
		for (const struct place *place = search.places;
		     place < search.places + search.count; place++) {
			uint64_t object = entry->registers[code->arch->arguments[place->argument]];
			struct store store =
				store_at(&search, object + place->offset, entry, hits + count);

			if (store.hit && (!found.hit || store.hit < found.hit))
				found = store;
		}
	}
	return found;
}
