/* Runs the rest of a function on the result that a callee gave it, to see what comes of that. */
#include "locate/origin/origin_flow.h"

#include "locate/code/ways.h"
#include "model/list.h"

struct search {
	struct ways ways;
	int err;
	bool result_known;

	bool may_succeed; /* or return something unknown */
	bool may_hand_on; /* the callee's result, as @err */
	bool may_give_err;
};

static int errno_in(const struct expr *expr)
{
	uint64_t value;

	return expr__value(expr, 4, &value) ? result__errno(value) : 0;
}

/* It was worked out from that result, or came from a call that was given it to translate or log. */
static bool is_from_callee(const struct ways *ways, struct expr *expr)
{
	uint64_t value;

	return ((const struct search *)ways)->result_known &&
	       expr__mentions(expr, ways->followed) &&
	       (expr__peel(expr)->kind == EXPR_CALL || expr__value(expr, 4, &value));
}

static bool matters(const struct ways *ways, struct expr *value)
{
	return errno_in(value) || is_from_callee(ways, value);
}

static bool note_exit(struct ways *ways, struct machine *machine, struct expr *result)
{
	struct search *search = (struct search *)ways;
	uint64_t value;
	int err;

	if (!result) {
		struct machine leaving = *machine;

		result = machine__call(&leaving);
	}
	err = errno_in(result);
	search->may_succeed |= !err;
	search->may_give_err |= err == search->err;
	search->may_hand_on |= is_from_callee(ways, result) &&
			       (err == search->err || !expr__value(result, 4, &value));
	return search->may_succeed && (search->may_hand_on || !search->result_known);
}

/* Follows the ways on from a call. @result is NULL to leave the callee's result unknown. */
static enum ways_end follow_result(struct ways *ways, const struct insn *start,
				   const uint64_t *result)
{
	struct machine machine;
	struct exprs pool;
	enum ways_end end;

	exprs__init(&pool);
	machine__init(&machine, &pool, ways->code);
	ways->followed = machine__call(&machine);
	if (result)
		expr__learn(ways->followed, *result, 8);
	machine.follows = ways->matters;
	machine.search = ways;
	end = ways__follow(ways, &machine, start);
	exprs__clear(&pool);
	return end;
}

static struct search explore(const struct code *code, const struct insn *start,
			     const uint64_t *result, int err)
{
	struct search search = { { code, matters, note_exit }, err, result };

	if (follow_result(&search.ways, start, result) == WAYS_TOO_MANY)
		search.may_succeed = true;
	return search;
}

enum consequence code__consequence(const struct code *code, uint64_t address, uint64_t result,
				   int err)
{
	const struct insn *start = code__at(code, address);
	struct search search;

	if (!start)
		return CONSEQUENCE_NONE;
	search = explore(code, start, &result, err);
	if (search.may_hand_on)
		return search.may_succeed ? CONSEQUENCE_POSSIBLE : CONSEQUENCE_CERTAIN;
	if (search.may_succeed || !search.may_give_err)
		return CONSEQUENCE_NONE;
	/* It returns an errno of its own. Clean-up after another failure would do so anyway. */
	return explore(code, start, NULL, err).may_succeed ? CONSEQUENCE_CERTAIN : CONSEQUENCE_NONE;
}

struct stores {
	struct ways ways;
	GArray *places; /* of struct cell, of which only the offset and the size count */
};

/* A status is a small constant, or is looked up by the error. */
static bool may_be_status(const struct ways *ways, struct expr *value)
{
	value = expr__peel(value);
	return (expr__is_constant(value) && value->value && value->value < 256) ||
	       expr__mentions(value->kind == EXPR_LOAD ? value->a : value, ways->followed);
}

static bool has_place(const GArray *places, const struct insn_operand *memory)
{
	for_each_element(struct cell, place, places)
		if (place->offset == memory->value && place->size == memory->size)
			return true;
	return false;
}

static bool note_stores(struct ways *ways, struct machine *machine,
			struct expr *result G_GNUC_UNUSED)
{
	struct stores *stores = (struct stores *)ways;

	for (size_t i = 0; i < machine->cell_count; i++)
		if (machine->cells[i].base != machine->frame)
			g_array_append_val(stores->places, machine->cells[i]);
	return false;
}

/* The places outside the stack where the code from @start on can leave a status, after @result. */
static GArray *statuses_after(const struct code *code, const struct insn *start, uint64_t result)
{
	struct stores stores = { { code, may_be_status, note_stores },
				 g_array_new(false, false, sizeof(struct cell)) };

	follow_result(&stores.ways, start, &result);
	return stores.places;
}

bool code__relays_status(const struct code *code, uint64_t address, uint64_t result,
			 const struct code *reader)
{
	const struct insn *start = code__at(code, address);
	g_autoptr(GArray) failed = start ? statuses_after(code, start, result) : NULL;
	g_autoptr(GArray) succeeded = start ? statuses_after(code, start, 0) : NULL;

	for (size_t i = 0; start && i < reader->count; i++) {
		for_each_effect(effect, &reader->insns[i]) {
			const struct insn_operand *from = &effect->a;

			if (from->kind == OPERAND_MEMORY && effect->operation != OP_ADDRESS &&
			    from->base != reader->arch->stack && has_place(failed, from) &&
			    !has_place(succeeded, from))
				return true;
		}
	}
	return false;
}
