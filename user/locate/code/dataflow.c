/* The effect of each instruction on registers, flags and memory, as expressions. */
#include "locate/code/dataflow.h"

#define WORD 8

void machine__init(struct machine *machine, struct exprs *pool, const struct image *image)
{
	*machine = (struct machine){ .pool = pool, .image = image, .escaped = INT64_MAX };
	for (int i = 0; i < REGISTER_COUNT; i++) {
		machine->registers[i] = expr__new(pool, EXPR_ENTRY, WORD);
		machine->registers[i]->number = i;
	}
	machine->frame = machine->registers[insn__abi()->stack];
}

/* Whether @expr is an address in the function's own stack frame, and at which offset. */
static bool is_in_frame(const struct machine *machine, struct expr *expr, int64_t *offset)
{
	return expr__split(expr, offset) == machine->frame;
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

static struct expr *load(struct machine *machine, struct expr *address, unsigned size)
{
	int64_t offset;
	const struct expr *base = expr__split(address, &offset);
	struct expr *value;

	for (size_t i = 0; i < machine->cell_count; i++) {
		const struct cell *cell = &machine->cells[i];

		if (cell->base == base && cell->offset == offset && cell->size >= size)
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

		if (cell->base == base)
			touched = (uint64_t)cell->offset - offset < (uint64_t)size ||
				  (uint64_t)offset - cell->offset < cell->size;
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

	if (is_in_frame(machine, value, &offset))
		machine->escaped = MIN(machine->escaped, offset);
}

static void store(struct machine *machine, struct expr *address, struct expr *value, unsigned size)
{
	struct cell cell = { .value = value, .size = size };

	cell.base = expr__split(address, &cell.offset);
	escape(machine, value);
	overwrite(machine, cell.base, cell.offset, size);
	if (machine->cell_count < MACHINE_CELLS)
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
		machine->loaded = load(machine, address_of(machine, operand), operand->size);
		return machine->loaded;
	default:
		return unknown(machine, WORD);
	}
}

static void write_operand(struct machine *machine, const struct insn_operand *operand,
			  struct expr *value)
{
	struct exprs *pool = machine->pool;
	struct expr **reg;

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

static void set_flags(struct machine *machine, int kind, struct expr *a, struct expr *b,
		      struct expr *result, unsigned size)
{
	machine->flags = (struct flags){ kind, a, b, result, size, machine->pool->step };
}

static struct expr *compare_flags(struct machine *machine, enum condition condition)
{
	const struct flags *flags = &machine->flags;
	struct exprs *pool = machine->pool;
	struct expr *zero = expr__constant(pool, 0);
	enum condition family = condition & ~1, negated = condition & 1;

	if (flags->kind == FLAGS_UNKNOWN || family >= COND_OVERFLOW)
		return NULL;
	if (flags->kind == FLAGS_BIT)
		return family != COND_BELOW ? NULL :
					      expr__compare(pool, COND_NOT_EQUAL ^ negated,
							    flags->result, zero, flags->size);
	if (family == COND_NEGATIVE)
		return expr__compare(pool, COND_LESS ^ negated, flags->result, zero, flags->size);
	if (flags->kind == FLAGS_SUBTRACT)
		return expr__compare(pool, condition, flags->a, flags->b, flags->size);
	if (flags->kind == FLAGS_ADD && family == COND_BELOW)
		return expr__compare(pool, condition, flags->result, flags->a, flags->size);
	if (flags->kind == FLAGS_LOGIC || family == COND_EQUAL)
		return expr__compare(pool, condition, flags->result, zero, flags->size);
	return NULL;
}

static struct expr *test_flags(struct machine *machine, enum condition condition)
{
	machine->test = compare_flags(machine, condition) ?: unknown(machine, 1);
	machine->test->flags_step = machine->flags.step;
	return machine->test;
}

static struct expr *truth(struct machine *machine, enum condition condition)
{
	struct exprs *pool = machine->pool;

	return expr__select(pool, test_flags(machine, condition), expr__constant(pool, 1),
			    expr__constant(pool, 0));
}

/* An aligned stack pointer is still in the frame, at a distance that only its value tells. */
static struct expr *keep_in_frame(struct machine *machine, struct expr *top)
{
	uint64_t start, now;

	if (!expr__value(machine->frame, WORD, &start) || !expr__value(top, WORD, &now))
		return top;
	return add(machine, machine->frame, now - start);
}

static void step_arithmetic(struct machine *machine, const struct insn *insn)
{
	static const struct {
		enum expr_kind kind;
		int flags;
	} effects[] = {
		[OP_ADD] = { EXPR_ADD, FLAGS_ADD },
		[OP_SUBTRACT] = { EXPR_SUBTRACT, FLAGS_SUBTRACT },
		[OP_AND] = { EXPR_AND, FLAGS_LOGIC },
		[OP_OR] = { EXPR_OR, FLAGS_LOGIC },
		[OP_XOR] = { EXPR_XOR, FLAGS_LOGIC },
		[OP_SHIFT_LEFT] = { EXPR_SHIFT_LEFT, FLAGS_RESULT },
		[OP_SHIFT_RIGHT] = { EXPR_SHIFT_RIGHT, FLAGS_RESULT },
		[OP_SHIFT_RIGHT_SIGNED] = { EXPR_SHIFT_RIGHT_SIGNED, FLAGS_RESULT },
		[OP_MULTIPLY] = { EXPR_MULTIPLY, FLAGS_UNKNOWN },
		[OP_COMPARE] = { EXPR_SUBTRACT, FLAGS_SUBTRACT },
		[OP_TEST] = { EXPR_AND, FLAGS_LOGIC },
	};
	const struct insn_operand *operands = insn->operands;
	const struct insn_operand *left = operands[2].kind ? &operands[1] : &operands[0];
	bool twice = left[0].kind == OPERAND_REGISTER && left[1].kind == OPERAND_REGISTER &&
		     left[0].base == left[1].base && left[0].shift == left[1].shift;
	struct expr *a = read_operand(machine, left);
	struct expr *b = twice ? a : read_operand(machine, left + 1);
	struct expr *result =
		expr__apply(machine->pool, effects[insn->operation].kind, a, b, operands->size);

	if (insn->writes_flags)
		set_flags(machine, effects[insn->operation].flags, a, b, result, operands->size);
	if (insn->operation == OP_AND && insn->writes & 1U << insn__abi()->stack)
		result = keep_in_frame(machine, result);
	if (insn->operation != OP_COMPARE && insn->operation != OP_TEST)
		write_operand(machine, operands, result);
}

static void step_unary(struct machine *machine, const struct insn *insn, enum expr_kind kind)
{
	const struct insn_operand *operand = insn->operands;
	struct expr *a = read_operand(machine, operand);
	struct expr *result = expr__apply(machine->pool, kind, a, NULL, operand->size);

	if (kind == EXPR_NEGATE)
		set_flags(machine, FLAGS_SUBTRACT, expr__constant(machine->pool, 0), a, result,
			  operand->size);
	write_operand(machine, operand, result);
}

static void step_borrow(struct machine *machine, const struct insn *insn)
{
	const struct insn_operand *operands = insn->operands;
	struct exprs *pool = machine->pool;
	struct expr *borrow = truth(machine, COND_BELOW), *result = expr__constant(pool, 0);

	if (operands[1].kind != OPERAND_REGISTER || operands[0].kind != OPERAND_REGISTER ||
	    operands[0].base != operands[1].base)
		result = expr__apply(pool, EXPR_SUBTRACT, read_operand(machine, &operands[0]),
				     read_operand(machine, &operands[1]), operands->size);
	result = expr__apply(pool, EXPR_SUBTRACT, result, borrow, operands->size);
	set_flags(machine, FLAGS_RESULT, NULL, NULL, result, operands->size);
	write_operand(machine, operands, result);
}

static void step_exchange_add(struct machine *machine, const struct insn *insn)
{
	const struct insn_operand *operands = insn->operands;
	struct expr *old = read_operand(machine, &operands[0]);
	struct expr *more = read_operand(machine, &operands[1]);
	struct expr *sum = expr__apply(machine->pool, EXPR_ADD, old, more, operands->size);

	set_flags(machine, FLAGS_ADD, old, more, sum, operands->size);
	write_operand(machine, &operands[0], sum);
	write_operand(machine, &operands[1], old);
}

static void step_test_bit(struct machine *machine, const struct insn *insn)
{
	const struct insn_operand *operands = insn->operands;
	struct exprs *pool = machine->pool;
	unsigned size = operands->size;
	struct expr *word = read_operand(machine, operands), *bit;

	/*
	 * In memory, a bit number from a register may reach beyond the word that a probe would
	 * read.
	 */
	if (operands[1].kind != OPERAND_IMMEDIATE)
		machine->loaded = NULL;
	bit = expr__apply(pool, EXPR_SHIFT_LEFT, expr__constant(pool, 1),
			  read_operand(machine, &operands[1]), size);
	set_flags(machine, FLAGS_BIT, NULL, NULL, expr__apply(pool, EXPR_AND, word, bit, size),
		  size);
}

static void step_stack(struct machine *machine, const struct insn *insn)
{
	struct expr **top = &machine->registers[insn__abi()->stack], *value;

	if (insn->operation == OP_PUSH) {
		value = read_operand(machine, insn->operands);
		*top = add(machine, *top, -WORD);
		store(machine, *top, value, WORD);
	} else {
		value = load(machine, *top, WORD);
		*top = add(machine, *top, WORD);
		write_operand(machine, insn->operands, value);
	}
}

static void clobber(struct machine *machine, uint32_t registers)
{
	for (int i = 0; i < REGISTER_COUNT; i++)
		if (registers & 1U << i)
			machine->registers[i] = unknown(machine, WORD);
}

/* Of an instruction whose meaning is unknown, it is at least known what its result came from. */
static struct expr *source_of(struct machine *machine, const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];

	if (to->kind != OPERAND_REGISTER || !(insn->writes & 1U << to->base) || !from->kind)
		return NULL;
	return read_operand(machine, from->kind == OPERAND_IMMEDIATE ? to : from);
}

static void step_other(struct machine *machine, const struct insn *insn)
{
	struct expr *source = source_of(machine, insn);

	if (insn->writes_memory && insn->operands->kind == OPERAND_MEMORY) {
		int64_t offset;
		struct expr *base = expr__split(address_of(machine, insn->operands), &offset);

		/* A repeated string instruction writes any number of bytes. */
		overwrite(machine, base, offset, INT32_MAX);
	}
	clobber(machine, insn->writes);
	if (source)
		machine->registers[insn->operands->base]->a = source;
	if (insn->writes_flags)
		set_flags(machine, FLAGS_UNKNOWN, NULL, NULL, NULL, 0);
}

void machine__call(struct machine *machine)
{
	const struct abi *abi = insn__abi();

	for (int i = 0; i < abi->argument_count; i++)
		escape(machine, machine->registers[abi->arguments[i]]);
	overwrite(machine, NULL, 0, 0);
	clobber(machine, abi->clobbered);
	machine->registers[abi->result] = expr__new(machine->pool, EXPR_CALL, WORD);
	set_flags(machine, FLAGS_UNKNOWN, NULL, NULL, NULL, 0);
}

void machine__forget(struct machine *machine)
{
	clobber(machine, ~(1U << insn__abi()->stack));
	set_flags(machine, FLAGS_UNKNOWN, NULL, NULL, NULL, 0);
	machine->cell_count = 0;
}

void machine__step(struct machine *machine, const struct insn *insn)
{
	const struct insn_operand *to = &insn->operands[0], *from = &insn->operands[1];
	struct exprs *pool = machine->pool;

	machine->loaded = machine->test = machine->target = NULL;
	switch (insn->operation) {
	case OP_MOVE:
		write_operand(machine, to, read_operand(machine, from));
		break;
	case OP_MOVE_SIGNED:
		write_operand(
			machine, to,
			expr__extend(pool, read_operand(machine, from), from->size, to->size));
		break;
	case OP_ADDRESS:
		write_operand(machine, to, address_of(machine, from));
		break;
	case OP_MOVE_IF:
		write_operand(machine, to,
			      expr__select(pool, test_flags(machine, insn->condition),
					   read_operand(machine, from), read_operand(machine, to)));
		break;
	case OP_SET_IF:
		write_operand(machine, to, truth(machine, insn->condition));
		break;
	case OP_ADD:
	case OP_SUBTRACT:
	case OP_AND ... OP_MULTIPLY:
	case OP_COMPARE:
	case OP_TEST:
		step_arithmetic(machine, insn);
		break;
	case OP_SUBTRACT_BORROW:
		step_borrow(machine, insn);
		break;
	case OP_EXCHANGE_ADD:
		step_exchange_add(machine, insn);
		break;
	case OP_NOT:
		step_unary(machine, insn, EXPR_NOT);
		break;
	case OP_NEGATE:
		step_unary(machine, insn, EXPR_NEGATE);
		break;
	case OP_SWAP_BYTES:
		step_unary(machine, insn, EXPR_SWAP);
		break;
	case OP_TEST_BIT:
		step_test_bit(machine, insn);
		break;
	case OP_PUSH:
	case OP_POP:
		step_stack(machine, insn);
		break;
	case OP_BRANCH:
		test_flags(machine, insn->condition);
		break;
	case OP_CALL:
	case OP_JUMP:
		machine->target = insn->target ? NULL : read_operand(machine, to);
		if (insn->operation == OP_CALL)
			machine__call(machine);
		break;
	case OP_NOP:
	case OP_RETURN:
	case OP_TRAP:
		break;
	default:
		step_other(machine, insn);
	}
}
