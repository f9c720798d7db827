/*
 * Runs the rest of a function on the result that a callee gave it. What follows from that result
 * and from constants is computed; every other branch is taken both ways.
 */
#include "locate/origin/origin_flow.h"

#include <string.h>

#define MAX_STEPS 20000
#define MAX_SLOTS 6

/* States are compared as bytes, so these have no padding. */
struct bits {
	uint64_t value; /* 0 where not known */
	uint64_t known;
	uint64_t from_callee;
};

/* Memory at a register plus an offset, remembered until that register changes. */
struct slot {
	int64_t offset;
	int32_t base;
	int32_t size; /* 0 if unused */
	struct bits bits;
};

enum flag {
	KNOWN = 1,
	ZERO = 2,
	SIGN = 4,
	BORROW = 8,
	OVERFLOW = 16
};

struct state {
	const struct insn *at;
	uint64_t flags;
	struct bits registers[REGISTER_COUNT];
	struct slot slots[MAX_SLOTS];
};

struct run {
	const struct code *code;
	const struct abi *abi;
	int err;
	GHashTable *seen;
	GPtrArray *pending;

	bool may_succeed; /* or return something unknown */
	bool may_hand_on; /* the callee's result, as @err */
	bool may_give_err;
};

static const struct bits unknown;

static uint64_t mask_of(int size)
{
	return size >= 8 ? UINT64_MAX : (1ull << 8 * size) - 1;
}

static bool is_known(struct bits bits, int size)
{
	return (bits.known & mask_of(size)) == mask_of(size);
}

static int64_t sign_extend(uint64_t value, int size)
{
	int unused = size >= 8 || size <= 0 ? 0 : 64 - 8 * size;

	return (int64_t)(value << unused) >> unused;
}

static struct bits constant(uint64_t value, bool from_callee)
{
	return (struct bits){ value, UINT64_MAX, from_callee };
}

static struct bits cut(struct bits bits, int size)
{
	return (struct bits){ bits.value & mask_of(size), bits.known | ~mask_of(size),
			      bits.from_callee };
}

static struct slot *find_slot(struct state *state, const struct insn_operand *operand)
{
	for (struct slot *slot = state->slots; slot < state->slots + MAX_SLOTS; slot++) {
		if (slot->size && slot->base == operand->base && slot->offset == operand->value &&
		    operand->index == REGISTER_NONE)
			return slot;
	}
	return NULL;
}

/* Zero-extended. */
static struct bits load(struct state *state, const struct insn_operand *operand)
{
	struct slot *slot;

	if (operand->kind == OPERAND_IMMEDIATE)
		return constant(operand->value, false);
	if (operand->kind == OPERAND_REGISTER && !operand->shift)
		return cut(state->registers[operand->base], operand->size);
	slot = operand->kind == OPERAND_MEMORY ? find_slot(state, operand) : NULL;
	return slot && slot->size >= operand->size ? cut(slot->bits, operand->size) : unknown;
}

static void store_in_memory(struct state *state, const struct insn_operand *to, struct bits bits)
{
	struct slot *slot = find_slot(state, to);

	if (slot)
		*slot = (struct slot){ 0 };
	if (to->index != REGISTER_NONE ||
	    !(bits.from_callee || (is_known(bits, 4) && result__errno(bits.value))))
		return;
	for (slot = state->slots; slot < state->slots + MAX_SLOTS; slot++) {
		if (!slot->size) {
			*slot = (struct slot){ to->value, to->base, to->size, bits };
			return;
		}
	}
}

static void set_register(struct state *state, int number, struct bits bits)
{
	state->registers[number] = bits;
	for (struct slot *slot = state->slots; slot < state->slots + MAX_SLOTS; slot++) {
		if (slot->base == number)
			*slot = (struct slot){ 0 };
	}
}

static void store(struct state *state, const struct insn_operand *to, struct bits bits)
{
	bits = to->shift ? unknown : cut(bits, to->size);
	if (to->kind == OPERAND_MEMORY)
		store_in_memory(state, to, bits);
	if (to->kind != OPERAND_REGISTER)
		return;
	if (to->size < 4 && !to->shift) {
		struct bits old = state->registers[to->base];

		bits.value |= old.value & ~mask_of(to->size);
		bits.known &= old.known | mask_of(to->size);
	}
	set_register(state, to->base, bits);
}

static void move_stack(struct state *state, int stack, int64_t by)
{
	for (struct slot *slot = state->slots; slot < state->slots + MAX_SLOTS; slot++) {
		if (slot->size && slot->base == stack)
			slot->offset -= by;
	}
}

static bool holds(uint64_t flags, enum condition condition)
{
	bool zero = flags & ZERO, less = !(flags & SIGN) != !(flags & OVERFLOW);
	const bool table[] = {
		[COND_EQUAL] = zero,
		[COND_BELOW] = flags & BORROW,
		[COND_ABOVE] = !(flags & BORROW) && !zero,
		[COND_LESS] = less,
		[COND_GREATER] = !less && !zero,
		[COND_NEGATIVE] = flags & SIGN,
		[COND_OVERFLOW] = flags & OVERFLOW,
		[COND_PARITY] = false,
	};

	return table[condition & ~1] != (condition & 1);
}

static uint64_t flags_of(uint64_t result, int size)
{
	int64_t value = sign_extend(result, size);

	return KNOWN | (value ? 0 : ZERO) | (value < 0 ? SIGN : 0);
}

static uint64_t flags_of_difference(uint64_t a, uint64_t b, int size)
{
	uint64_t flags = flags_of(a - b, size);
	bool less = sign_extend(a, size) < sign_extend(b, size);

	return flags | ((a & mask_of(size)) < (b & mask_of(size)) ? BORROW : 0) |
	       (less != !!(flags & SIGN) ? OVERFLOW : 0);
}

/* Returns false for an operation that is not modelled. */
static bool calculate(const struct insn *insn, uint64_t a, uint64_t b, uint64_t *result,
		      uint64_t *flags)
{
	int size = insn->operands[0].size;

	switch (insn->operation) {
	case OP_COMPARE:
	case OP_SUBTRACT:
		*result = a - b;
		*flags = flags_of_difference(a, b, size);
		return true;
	case OP_NEGATE:
		*result = -a;
		*flags = flags_of_difference(0, a, size);
		return true;
	case OP_ADD:
		*result = a + b;
		*flags = flags_of(*result, size) |
			 ((*result & mask_of(size)) < (a & mask_of(size)) ? BORROW : 0);
		return true;
	case OP_NOT:
		*result = ~a;
		return true;
	case OP_TEST:
	case OP_AND:
		*result = a & b;
		break;
	case OP_OR:
		*result = a | b;
		break;
	case OP_XOR:
		*result = a ^ b;
		break;
	case OP_SHIFT_RIGHT:
		*result = a >> (b & 63);
		break;
	case OP_SHIFT_RIGHT_SIGNED:
		*result = sign_extend(a, size) >> (b & 63);
		break;
	default:
		return false;
	}
	*flags = flags_of(*result, size);
	return true;
}

static struct bits arithmetic(struct state *state, const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];
	struct bits a = load(state, to);
	struct bits b = from->kind == OPERAND_NONE ? constant(0, false) : load(state, from);
	bool same = to->kind == OPERAND_REGISTER &&
		    !memcmp(to, from, offsetof(struct insn_operand, per_cpu));
	bool from_callee = a.from_callee || b.from_callee;
	uint64_t result, flags = state->flags;

	if (insn->writes_flags)
		state->flags = 0;
	if (same && insn->operation == OP_SUBTRACT_BORROW)
		return flags & KNOWN ? constant(flags & BORROW ? -1 : 0, false) : unknown;
	if (same && (insn->operation == OP_XOR || insn->operation == OP_SUBTRACT)) {
		state->flags = flags_of(0, to->size);
		return constant(0, false);
	}
	if (insn->operation == OP_OR && is_known(b, 8) && b.value == UINT64_MAX)
		return b;
	if (!is_known(a, to->size) || !is_known(b, to->size) ||
	    !calculate(insn, a.value, b.value, &result, &state->flags))
		return unknown;
	/* A loop's counter would make every turn a new state. */
	if ((insn->operation == OP_ADD || insn->operation == OP_SUBTRACT) && !from_callee &&
	    !result__errno(result))
		return unknown;
	return constant(result, from_callee);
}

/* A callee that is given the error, to translate or to log it, may give it back. */
static struct bits call_result(const struct abi *abi, const struct state *state)
{
	struct bits result = unknown;

	for (int i = 0; i < abi->argument_count; i++)
		result.from_callee |= state->registers[abi->arguments[i]].from_callee;
	return result;
}

static struct bits evaluate(const struct abi *abi, struct state *state, const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];
	struct bits bits;

	switch (insn->operation) {
	case OP_MOVE:
		return load(state, from);
	case OP_MOVE_SIGNED:
		bits = load(state, from);
		if (!is_known(bits, from->size))
			return (struct bits){ .from_callee = bits.from_callee };
		return constant(sign_extend(bits.value, from->size), bits.from_callee);
	case OP_ADDRESS:
		if (from->base == REGISTER_NONE || from->index != REGISTER_NONE)
			return unknown;
		bits = state->registers[from->base];
		return bits.from_callee && is_known(bits, to->size) ?
			       constant(bits.value + from->value, true) :
			       unknown;
	case OP_MOVE_IF:
		return load(state, holds(state->flags, insn->condition) ? from : to);
	case OP_SET_IF:
		return state->flags & KNOWN ?
			       constant(holds(state->flags, insn->condition), false) :
			       unknown;
	case OP_CALL:
		state->flags = 0;
		return call_result(abi, state);
	default:
		return arithmetic(state, insn);
	}
}

static void execute(const struct abi *abi, struct state *state, const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];
	struct bits result = evaluate(abi, state, insn);
	bool on_stack = to->kind == OPERAND_REGISTER && to->base == abi->stack;
	uint32_t others = insn->writes & ~(1u << abi->stack);

	if (insn->operation == OP_PUSH || insn->operation == OP_POP)
		move_stack(state, abi->stack, insn->operation == OP_POP ? 8 : -8);
	if (on_stack && (insn->operation == OP_ADD || insn->operation == OP_SUBTRACT))
		move_stack(state, abi->stack,
			   insn->operation == OP_ADD ? from->value : -from->value);

	if (insn->operation != OP_CALL && to->kind == OPERAND_REGISTER && others & 1u << to->base) {
		others &= ~(1u << to->base);
		store(state, to, result);
	} else if (insn->writes_memory) {
		store(state, to, result);
	}
	for (int i = 0; i < REGISTER_COUNT; i++) {
		if (others & 1u << i)
			set_register(state, i, unknown);
	}
	if (insn->operation == OP_CALL)
		state->registers[abi->result] = result;
}

static void note_return(struct run *run, struct bits result)
{
	int err = is_known(result, 4) ? result__errno(result.value) : 0;

	run->may_succeed |= !err;
	run->may_give_err |= err == run->err;
	run->may_hand_on |= result.from_callee && (err == run->err || !is_known(result, 4));
}

static void go_to(struct run *run, struct state state, const struct insn *insn)
{
	GBytes *bytes;

	if (!insn)
		return;
	state.at = insn;
	bytes = g_bytes_new(&state, sizeof(state));
	if (g_hash_table_contains(run->seen, bytes)) {
		g_bytes_unref(bytes);
		return;
	}
	g_hash_table_add(run->seen, bytes);
	g_ptr_array_add(run->pending, bytes);
}

static void branch(struct run *run, struct state *state, const struct insn *insn)
{
	bool decided = insn->operation == OP_BRANCH && state->flags & KNOWN, leaves;
	g_autoptr(GPtrArray) next = code__successors(run->code, insn, &leaves);

	if (decided && !holds(state->flags, insn->condition)) {
		go_to(run, *state, code__next(run->code, insn));
		return;
	}
	if (leaves)
		note_return(run, call_result(run->abi, state));
	for (guint i = 0; i < next->len; i++) {
		const struct insn *target = next->pdata[i];

		if (!decided || target->address == insn->target)
			go_to(run, *state, target);
	}
}

/* Runs from @state to the next instruction that can go more than one way. Returns the steps. */
static unsigned run_block(struct run *run, struct state state)
{
	unsigned steps = 1;

	for (const struct insn *insn = state.at; insn;
	     insn = code__next(run->code, insn), steps++) {
		if (insn->operation == OP_RETURN) {
			note_return(run, state.registers[run->abi->result]);
			break;
		}
		if (insn->operation == OP_JUMP || insn->operation == OP_BRANCH ||
		    insn->patched_target) {
			branch(run, &state, insn);
			break;
		}
		if (insn->operation == OP_MOVE_IF && !(state.flags & KNOWN)) {
			go_to(run, state, code__next(run->code, insn));
			store(&state, &insn->operands[0], load(&state, &insn->operands[1]));
		} else {
			execute(run->abi, &state, insn);
		}
	}
	return steps;
}

static struct run explore(const struct code *code, const struct insn *start, struct bits result,
			  int err)
{
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
							   (GDestroyNotify)g_bytes_unref, NULL);
	g_autoptr(GPtrArray) pending = g_ptr_array_new();
	struct run run = { code, insn__abi(), err, seen, pending, false, false, false };
	struct state state = { 0 };
	unsigned steps = 0;
	guint done = 0;

	state.registers[run.abi->result] = result;
	go_to(&run, state, start);
	/* Breadth first, as the way out after an error is short. */
	while (done < pending->len && steps < MAX_STEPS &&
	       !(run.may_succeed && (run.may_hand_on || !result.from_callee))) {
		memcpy(&state, g_bytes_get_data(pending->pdata[done++], NULL), sizeof(state));
		steps += run_block(&run, state);
	}
	run.may_succeed |= done < pending->len;
	return run;
}

enum consequence code__consequence(const struct code *code, uint64_t address, uint64_t result,
				   int err)
{
	const struct insn *start = code__at(code, address);
	struct run run;

	if (!start)
		return CONSEQUENCE_NONE;
	run = explore(code, start, constant(result, true), err);
	if (run.may_hand_on)
		return run.may_succeed ? CONSEQUENCE_POSSIBLE : CONSEQUENCE_CERTAIN;
	if (run.may_succeed || !run.may_give_err)
		return CONSEQUENCE_NONE;
	/*
	 * It returns an errno of its own. Clean-up after another failure would do so in any case.
	 */
	return explore(code, start, unknown, err).may_succeed ? CONSEQUENCE_CERTAIN :
								CONSEQUENCE_NONE;
}
