/* Runs the rest of a function on the result that a callee gave it, to see what comes of that. */
#include "locate/origin/origin_flow.h"

#include "locate/code/ways.h"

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

/* @result is NULL to leave the callee's result unknown. */
static struct search explore(const struct code *code, const struct insn *start,
			     const uint64_t *result, int err)
{
	struct search search = { { code, matters, note_exit }, err, result };
	struct machine machine;
	struct exprs pool;

	exprs__init(&pool);
	machine__init(&machine, &pool, code);
	search.ways.followed = machine__call(&machine);
	if (result)
		expr__learn(search.ways.followed, *result, 8);
	machine.follows = matters;
	machine.search = &search.ways;
	search.may_succeed |= ways__follow(&search.ways, &machine, start) == WAYS_TOO_MANY;
	exprs__clear(&pool);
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
