/* Runs the machine along each way, and drops a way whose state was met before. */
#include "locate/code/ways.h"

#define MAX_STEPS 60000

/* After so many different states at one instruction, a loop's counter is taken as unknown. */
#define VISITS_BEFORE_WIDENING 6

struct way {
	struct machine machine;
	const struct insn *insn;
};

struct walk {
	struct ways *ways;
	GPtrArray *pending;
	GHashTable *seen; /* hashes of states */
	unsigned *visits; /* by instruction */
	unsigned steps;
};

static bool is_known(const struct ways *ways, const struct expr *expr, uint64_t *value)
{
	return (ways->followed || expr__is_constant(expr)) && expr__value(expr, 8, value);
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 29;
}

static uint64_t hash_value(const struct ways *ways, struct exprs *pool, uint64_t hash,
			   struct expr **expr, bool widen)
{
	bool matters = *expr && ways->matters(ways, *expr);
	uint64_t value;

	if (*expr && is_known(ways, *expr, &value)) {
		if (!widen || !value || matters)
			return mix(mix(hash, 4 + matters), value);
		*expr = expr__new(pool, EXPR_UNKNOWN, 8);
	}
	return mix(hash, *expr ? 2 + matters : 0);
}

static bool is_new(struct walk *walk, struct way *way)
{
	const struct ways *ways = walk->ways;
	struct machine *machine = &way->machine;
	unsigned *visits = &walk->visits[way->insn - ways->code->insns];
	bool widen = *visits >= VISITS_BEFORE_WIDENING;
	uint64_t hash = mix(0, way->insn->address);

	for (int i = 0; i < machine->arch->register_count; i++)
		hash = hash_value(ways, machine->pool, hash, &machine->registers[i], widen);
	for (struct cell *cell = machine->cells; cell < machine->cells + machine->cell_count;
	     cell++)
		if (expr__is_constant(cell->value) || ways->matters(ways, cell->value))
			hash += hash_value(ways, machine->pool, cell->offset, &cell->value, widen);
	hash = hash_value(ways, machine->pool, hash, &machine->flags.result, widen);
	hash = hash_value(ways, machine->pool, hash, &machine->flags.guard, false);
	if (!g_hash_table_add(walk->seen, GSIZE_TO_POINTER(hash)))
		return false;
	++*visits;
	return true;
}

static struct way *add_way(struct walk *walk, const struct machine *machine,
			   const struct insn *insn)
{
	struct way *way = g_memdup2(&(struct way){ *machine, insn }, sizeof(*way));

	g_ptr_array_add(walk->pending, way);
	return way;
}

/* Adds the targets of a jump or a branch. False if it leaves the function. */
static bool add_targets(struct walk *walk, const struct way *way)
{
	g_autoptr(GPtrArray) targets = code__targets(walk->ways->code, way->insn);

	for_each_pointer(const struct insn, target, targets)
		add_way(walk, &way->machine, target);
	return targets->len;
}

static void split_selection(struct walk *walk, struct way *way)
{
	struct expr **reg, *chosen;
	int number;

	if (!way->insn->writes)
		return;
	number = __builtin_ctz(way->insn->writes);
	reg = &way->machine.registers[number];
	if ((*reg)->kind != EXPR_SELECT)
		return;
	chosen = expr__chosen(*reg);
	if (!chosen)
		add_way(walk, &way->machine, code__next(walk->ways->code, way->insn))
			->machine.registers[number] = (*reg)->b;
	*reg = chosen ?: (*reg)->a;
}

/* True if at_exit() ends the search. */
static bool follow(struct walk *walk, struct way *way)
{
	struct ways *ways = walk->ways;
	struct machine *machine = &way->machine;

	for (; way->insn && ++walk->steps < MAX_STEPS;
	     way->insn = code__next(ways->code, way->insn)) {
		const struct insn *insn = way->insn;
		bool jumps = insn->kind == INSN_JUMP, branches = insn->kind == INSN_BRANCH, decided;
		uint64_t taken = jumps;

		if (insn->kind == INSN_RETURN)
			return ways->at_exit(ways, machine,
					     machine->registers[machine->arch->result]);
		/* A WARN() goes on as the other side does, but after a BUG() comes unrelated code.
		 */
		if (insn->kind == INSN_TRAP && !ways->followed)
			return false;
		if ((jumps || branches || insn->patched_target) && !is_new(walk, way))
			return false;
		machine__step(machine, insn);
		if (ways->followed)
			split_selection(walk, way);
		if (insn->patched_target && !jumps)
			add_way(walk, machine, code__at(ways->code, insn->patched_target));
		decided = !branches || is_known(ways, machine->test, &taken);
		if ((taken || !decided) && !add_targets(walk, way) &&
		    ways->at_exit(ways, machine, NULL))
			return true;
		if (taken && decided && !insn->patched_target)
			return false;
	}
	return false;
}

enum ways_end ways__follow(struct ways *ways, const struct machine *machine,
			   const struct insn *start)
{
	g_autoptr(GPtrArray) pending = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	g_autofree unsigned *visits = g_new0(unsigned, ways->code->count);
	struct walk walk = { ways, pending, seen, visits, 0 };

	add_way(&walk, machine, start);
	while (pending->len && walk.steps < MAX_STEPS) {
		g_autofree struct way *way = g_ptr_array_steal_index(pending, pending->len - 1);

		if (follow(&walk, way))
			return WAYS_STOPPED;
	}
	return walk.steps < MAX_STEPS ? WAYS_ALL_TRIED : WAYS_TOO_MANY;
}
