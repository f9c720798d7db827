/* The effect of each instruction on registers, flags and memory, as expressions. */
#include "locate/code/dataflow.h"

#define WORD 8

void machine__init(struct machine *machine, struct exprs *pool, const struct code *code)
{
	*machine = (struct machine){ pool, code->function->image, code->arch, .escaped = INT64_MAX,
				     .flags.kind = FLAGS_UNKNOWN };
	for (int i = 0; i < code->arch->register_count; i++) {
		machine->registers[i] = expr__new(pool, EXPR_ENTRY, WORD);
		machine->registers[i]->number = i;
	}
	machine->frame = machine->registers[code->arch->stack];
}

static struct expr *unknown(struct machine *machine, unsigned size)
{
	return expr__new(machine->pool, EXPR_UNKNOWN, size);
}

static struct expr *add(struct machine *machine, struct expr *a, int64_t constant)
{
	return expr__apply(machine->pool, EXPR_ADD, a, expr__constant(machine->pool, constant),
			   WORD);
}

/* An image's addresses are not those of the running kernel, so they must never fold. */
static struct expr *number(struct machine *machine, int64_t value)
{
	const struct symbol *symbol =
		value__is_error(value) ? NULL : image__symbol_at(machine->image, value);
	struct expr *global;

	if (!symbol)
		return expr__constant(machine->pool, value);
	global = expr__new(machine->pool, EXPR_GLOBAL, WORD);
	global->symbol = symbol;
	return add(machine, global, value - symbol->address);
}

static struct expr *address_of(struct machine *machine, const struct insn_operand *operand)
{
	struct exprs *pool = machine->pool;
	struct expr *address = number(machine, operand->value);

	if (operand->base != REGISTER_NONE)
		address = expr__apply(pool, EXPR_ADD, machine->registers[operand->base], address,
				      WORD);
	if (operand->index != REGISTER_NONE)
		address = expr__apply(pool, EXPR_ADD, address,
				      expr__apply(pool, EXPR_MULTIPLY,
						  machine->registers[operand->index],
						  expr__constant(pool, operand->scale), WORD),
				      WORD);
	return address;
}

/* Each mention of a global, or of the running task, makes a new expression. */
static bool is_same_base(const struct expr *a, const struct expr *b)
{
	return a == b ||
	       ((a->kind == EXPR_GLOBAL || a->kind == EXPR_CURRENT || expr__is_constant(a)) &&
		expr__same(a, b));
}

static struct expr *load(struct machine *machine, struct expr *address, unsigned size)
{
	int64_t offset;
	const struct expr *base = expr__split(address, &offset);
	struct expr *value;

	for (size_t i = 0; i < machine->cell_count; i++) {
		const struct cell *cell = &machine->cells[i];

		if (is_same_base(cell->base, base) && cell->offset == offset && cell->size >= size)
			return expr__narrow(machine->pool, cell->value, size);
	}
	value = expr__new(machine->pool, EXPR_LOAD, size);
	value->a = address;
	return value;
}

/*
 * Drops the cells that a write of @size bytes at @base + @offset may touch. With a NULL @base, that
 * is all that another function can reach.
 */
static void overwrite(struct machine *machine, const struct expr *base, int64_t offset,
		      int64_t size)
{
	size_t kept = 0;

	for (size_t i = 0; i < machine->cell_count; i++) {
		const struct cell *cell = &machine->cells[i];
		bool touched;

		if (is_same_base(cell->base, base))
			touched = (uint64_t)cell->offset - offset < (uint64_t)size ||
				  (uint64_t)offset - cell->offset < cell->size;
		else if (machine->follows)
			touched = false;
		else if (cell->base == machine->frame)
			touched = cell->offset >= machine->escaped;
		else
			touched = base != machine->frame;
		if (!touched)
			machine->cells[kept++] = *cell;
	}
	machine->cell_count = kept;
}

static void escape(struct machine *machine, struct expr *value)
{
	int64_t offset;

	if (expr__split(value, &offset) == machine->frame)
		machine->escaped = MIN(machine->escaped, offset);
}

static bool is_followed(const struct machine *machine, struct expr *value)
{
	return machine->follows && machine->follows(machine->search, value);
}

static void store(struct machine *machine, struct expr *address, struct expr *value, unsigned size)
{
	struct cell cell = { .value = value, .size = size };

	cell.base = expr__split(address, &cell.offset);
	escape(machine, value);
	overwrite(machine, cell.base, cell.offset, size);
	if (machine->cell_count < MACHINE_CELLS &&
	    (!machine->follows || is_followed(machine, value)))
		machine->cells[machine->cell_count++] = cell;
}

static struct expr *read_operand(struct machine *machine, const struct insn_operand *operand)
{
	struct exprs *pool = machine->pool;
	struct expr *value;

	switch (operand->kind) {
	case OPERAND_REGISTER:
		value = expr__apply(pool, EXPR_SHIFT_RIGHT, machine->registers[operand->base],
				    expr__constant(pool, operand->shift), WORD);
		return expr__narrow(pool, value, operand->size);
	case OPERAND_IMMEDIATE:
		return operand->size < WORD ? expr__constant(pool, operand->value) :
					      number(machine, operand->value);
	case OPERAND_MEMORY:
		value = load(machine, address_of(machine, operand), operand->size);
		machine->loaded = machine->loaded ?: value;
		return value;
	default:
		return unknown(machine, WORD);
	}
}

static void write_operand(struct machine *machine, const struct insn_operand *operand,
			  struct expr *value)
{
	struct exprs *pool = machine->pool;
	struct expr **reg;

	if (!operand->kind)
		return;
	value = expr__narrow(pool, value, operand->size);
	if (operand->kind == OPERAND_MEMORY)
		store(machine, address_of(machine, operand), value, operand->size);
	if (operand->kind != OPERAND_REGISTER)
		return;
	reg = &machine->registers[operand->base];
	if (operand->shift) {
		struct expr *rest =
			expr__constant(pool, ~(size__mask(operand->size) << operand->shift));

		value = expr__apply(pool, EXPR_SHIFT_LEFT, value,
				    expr__constant(pool, operand->shift), WORD);
		*reg = expr__apply(pool, EXPR_OR, expr__apply(pool, EXPR_AND, *reg, rest, WORD),
				   value, WORD);
	} else {
		*reg = operand->size < 4 ? expr__merge(pool, *reg, value, operand->size) : value;
	}
}

static struct expr *compare_flags(struct machine *machine, enum condition condition)
{
	const struct flags *flags = &machine->flags;
	struct exprs *pool = machine->pool;
	struct expr *zero = expr__constant(pool, 0);
	enum condition family = condition & ~1, negated = condition & 1;

	if (flags->kind == FLAGS_UNKNOWN || family >= COND_OVERFLOW)
		return NULL;
	/* 0 - x borrows unless x is 0. */
	if (flags->kind == FLAGS_SUBTRACT && family == COND_BELOW && expr__is(flags->a, 0))
		return expr__compare(pool, COND_NOT_EQUAL ^ negated, flags->b, zero, flags->size);
	if (family == COND_NEGATIVE)
		return expr__compare(pool, COND_LESS ^ negated, flags->result, zero, flags->size);
	if (flags->kind == FLAGS_SUBTRACT)
		return expr__compare(pool, condition, flags->a, flags->b, flags->size);
	if (flags->kind == FLAGS_ADD && family == COND_BELOW)
		return expr__compare(pool, condition, flags->result, flags->a, flags->size);
	if (flags->kind == FLAGS_ADD_INVERTED && family == COND_BELOW)
		return expr__compare(pool, condition ^ 1, flags->result, flags->a, flags->size);
	if (flags->kind == FLAGS_LOGIC || family == COND_EQUAL)
		return expr__compare(pool, condition, flags->result, zero, flags->size);
	return NULL;
}

/* A conditional comparison makes `a && b` or `a || b`: a choice between its test and a constant. */
static struct expr *test_guarded(struct machine *machine, struct expr *test,
				 enum condition condition)
{
	const struct flags *flags = &machine->flags;
	struct exprs *pool = machine->pool;
	struct expr *zero = expr__constant(pool, 0), *one = expr__constant(pool, 1);
	struct expr *choice = expr__select(pool, flags->guard, expr__select(pool, test, one, zero),
					   flags->otherwise >> condition & 1 ? one : zero);

	test->step = test->flags_step = flags->step;
	return expr__compare(pool, COND_NOT_EQUAL, choice, zero, 1);
}

static struct expr *test_flags(struct machine *machine, enum condition condition)
{
	machine->test = compare_flags(machine, condition) ?: unknown(machine, 1);
	if (machine->flags.guard)
		machine->test = test_guarded(machine, machine->test, condition);
	machine->test->flags_step = machine->flags.step;
	return machine->test;
}

/* An aligned stack pointer is still in the frame, at a distance that only its value tells. */
static struct expr *keep_in_frame(struct machine *machine, struct expr *top)
{
	uint64_t start, now;

	if (!expr__value(machine->frame, WORD, &start) || !expr__value(top, WORD, &now))
		return top;
	return add(machine, machine->frame, now - start);
}

static void set_flags(struct machine *machine, const struct effect *effect, struct expr *a,
		      struct expr *b, struct expr *result)
{
	if (effect->flags != FLAGS_KEPT)
		machine->flags = (struct flags){ effect->flags,	     a, b, result, effect->size,
						 machine->pool->step };
}

static struct expr *calculate(struct machine *machine, const struct effect *effect)
{
	static const enum expr_kind kinds[] = {
		[OP_NOT] = EXPR_NOT,
		[OP_SWAP_BYTES] = EXPR_SWAP,
		[OP_ADD] = EXPR_ADD,
		[OP_SUBTRACT] = EXPR_SUBTRACT,
		[OP_MULTIPLY] = EXPR_MULTIPLY,
		[OP_AND] = EXPR_AND,
		[OP_OR] = EXPR_OR,
		[OP_XOR] = EXPR_XOR,
		[OP_SHIFT_LEFT] = EXPR_SHIFT_LEFT,
		[OP_SHIFT_RIGHT] = EXPR_SHIFT_RIGHT,
		[OP_SHIFT_RIGHT_SIGNED] = EXPR_SHIFT_RIGHT_SIGNED,
	};
	enum expr_kind kind = kinds[effect->operation];
	struct expr *a = read_operand(machine, &effect->a), *b = NULL, *result;

	if (effect->operation >= OP_ADD)
		b = effect__has_twin_operands(effect) ? a : read_operand(machine, &effect->b);
	if (kind == EXPR_SUBTRACT && effect->a.kind == OPERAND_IMMEDIATE && !effect->a.value)
		result = expr__apply(machine->pool, EXPR_NEGATE, b, NULL, effect->size);
	else
		result = expr__apply(machine->pool, kind, a, b, effect->size);
	set_flags(machine, effect, a, b, result);
	if (kind == EXPR_AND && operand__is_register(&effect->to, machine->arch->stack))
		return keep_in_frame(machine, result);
	return result;
}

/* Of an instruction whose meaning is unknown, it is at least known what its result came from. */
static void apply_unknown(struct machine *machine, const struct effect *effect)
{
	struct expr *result = unknown(machine, WORD), *base;
	int64_t offset;

	set_flags(machine, effect, NULL, NULL, NULL);
	if (effect->to.kind == OPERAND_REGISTER) {
		result->a = effect->a.kind ? read_operand(machine, &effect->a) : NULL;
		machine->registers[effect->to.base] = result;
	} else if (effect->to.kind == OPERAND_MEMORY) {
		base = expr__split(address_of(machine, &effect->to), &offset);
		overwrite(machine, base, offset, INT32_MAX);
	}
}

static struct expr *evaluate(struct machine *machine, const struct insn *insn,
			     const struct effect *effect)
{
	const struct insn_operand *a = &effect->a;

	switch (effect->operation) {
	case OP_MOVE:
		return read_operand(machine, a);
	case OP_MOVE_SIGNED:
		return expr__extend(machine->pool, read_operand(machine, a), a->size, effect->size);
	case OP_ADDRESS:
		return address_of(machine, a);
	case OP_CURRENT:
		return expr__new(machine->pool, EXPR_CURRENT, WORD);
	case OP_SELECT:
		return expr__select(machine->pool, test_flags(machine, insn->condition),
				    read_operand(machine, a), read_operand(machine, &effect->b));
	default:
		return calculate(machine, effect);
	}
}

static void clobber(struct machine *machine, uint32_t registers)
{
	for (int i = 0; i < machine->arch->register_count && registers >> i; i++)
		if (registers & 1U << i)
			machine->registers[i] = unknown(machine, WORD);
}

struct expr *machine__call(struct machine *machine)
{
	const struct arch *arch = machine->arch;
	struct expr *result = expr__new(machine->pool, EXPR_CALL, WORD);

	for (int i = 0; i < arch->argument_count; i++) {
		struct expr *argument = machine->registers[arch->arguments[i]];

		escape(machine, argument);
		if (!expr__is_constant(argument) && is_followed(machine, argument))
			result->a = argument;
	}
	overwrite(machine, NULL, 0, 0);
	clobber(machine, arch->clobbered);
	machine->flags = (struct flags){ FLAGS_UNKNOWN, .step = machine->pool->step };
	return machine->registers[arch->result] = result;
}

void machine__forget(struct machine *machine)
{
	clobber(machine, ~(1U << machine->arch->stack));
	machine->flags = (struct flags){ FLAGS_UNKNOWN, .step = machine->pool->step };
	machine->cell_count = 0;
}

void machine__step(struct machine *machine, const struct insn *insn)
{
	struct flags before = machine->flags;
	struct expr *value = NULL;

	machine->loaded = machine->test = machine->target = NULL;
	if (insn->otherwise)
		test_flags(machine, insn->condition);
	for_each_effect(effect, insn) {
		if (effect->operation == OP_UNKNOWN)
			apply_unknown(machine, effect);
		else
			write_operand(machine, &effect->to,
				      value = evaluate(machine, insn, effect));
	}
	clobber(machine, insn->clobbers);
	if (insn->otherwise) {
		machine->flags.guard = machine->test;
		machine->flags.otherwise = insn->otherwise;
	}
	if (insn->kind == INSN_BRANCH) {
		test_flags(machine, insn->condition);
		machine->flags = before;
	}
	if (insn->kind == INSN_CALL || insn->kind == INSN_JUMP)
		machine->target = value;
	if (insn->kind == INSN_CALL)
		machine__call(machine);
}
