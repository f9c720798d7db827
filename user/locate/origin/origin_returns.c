/* Finds what a function can return, by following where each register's value may come from. */
#include "locate/code/expr.h"
#include "locate/origin/origin_flow.h"

/* A set of sources. After these comes one bit for each call, shared when they run out. */
#define OWN_ERROR (1ull << 0)
#define NO_ERROR (1ull << 1)
#define GIVEN (1ull << 2) /* an argument or a pointer in memory */
#define IMPORTED (1ull << 3) /* read from a variable of another image, or through one */
#define FIRST_CALL_BIT 4
#define CALL_BITS (64 - FIRST_CALL_BIT)
#define CALLS (~0ull << FIRST_CALL_BIT)

/* After the registers, the stack is one place, and all other pointers in memory are another. */
enum {
	SPILLS = REGISTER_COUNT + SCRATCH_COUNT,
	POINTERS,
	POINTER_OFFSETS, /* no sources, but a bit for each displacement at which some were stored */
	/* Only the search for passages keeps the rest. Like sources, they say what may be so. */
	UNLIKE_RESULT, /* the registers that differ from the result register */
	UNTESTED, /* those that differ from the one that set the flags */
	TESTS, /* the index of the instruction that did so, and above it that index inverted */
	LAST_SPILL, /* the sources of what was stored on the stack last */
	LAST_SPILL_AT, /* its offset, and above it that offset inverted */
	UNFRAMED, /* the frame register does not point to this function's frame */
	PLACE_COUNT,
};

struct search {
	const struct code *code;
	const struct arch *arch;
	uint8_t *call_bit;
	uint64_t returned;
	uint64_t used;
	bool lends_stack;

	GArray *passages;
	uint64_t unwatched, indirect; /* calls */
};

static bool is_spill(const struct arch *arch, const struct insn_operand *operand)
{
	return operand->kind == OPERAND_MEMORY &&
	       (operand->base == arch->stack || operand->base == arch->frame);
}

/* 0 unless it is a pointer in memory. */
static uint64_t offset_bit(const struct insn_operand *operand)
{
	return operand->kind == OPERAND_MEMORY && operand->size == 8 ?
		       1ull << (uint64_t)operand->value / 8 % 64 :
		       0;
}

static uint64_t pointer_sources(const struct search *search, const uint64_t *sources,
				const struct insn_operand *memory)
{
	const struct symbol *variable =
		search->passages && memory->base == REGISTER_NONE ?
			image__symbol_at(search->code->function->image, memory->value) :
			NULL;

	if (variable && variable->kind == SYMBOL_IMPORT)
		return NO_ERROR | GIVEN | IMPORTED;
	return NO_ERROR | GIVEN |
	       (memory->base == REGISTER_NONE ? 0 : sources[memory->base] & IMPORTED);
}

static uint64_t sources_of(const struct search *search, const uint64_t *sources,
			   const struct insn_operand *operand)
{
	if (operand->kind == OPERAND_REGISTER)
		return sources[operand->base];
	if (operand->kind == OPERAND_IMMEDIATE)
		return operand->size >= 4 && result__errno(operand->value) ? OWN_ERROR : NO_ERROR;
	if (operand->kind != OPERAND_MEMORY)
		return 0;
	if (is_spill(search->arch, operand) &&
	    (operand->size != 4 || (operand->base == search->arch->stack && !search->lends_stack)))
		return sources[SPILLS] | NO_ERROR;
	/* As in `p->x = f(); if (IS_ERR(p->x)) { log(); return PTR_ERR(p->x); }`. */
	if (offset_bit(operand) & sources[POINTER_OFFSETS])
		return sources[POINTERS] | pointer_sources(search, sources, operand);
	/* An int in memory may be a status that another thread or a callee left there. */
	return operand->size == 4 ? OWN_ERROR | NO_ERROR :
				    pointer_sources(search, sources, operand);
}

/* @a and @b are the sources of the operands. */
static uint64_t result_of(const struct effect *effect, uint64_t a, uint64_t b)
{
	switch (effect->operation) {
	case OP_MOVE:
	case OP_MOVE_SIGNED:
	case OP_SELECT:
		return a | b;
	case OP_ADD:
	case OP_AND:
	case OP_OR:
		return ((a | b) & ~GIVEN) | NO_ERROR;
	case OP_ADDRESS:
		return result__errno(effect->a.value) ? OWN_ERROR | NO_ERROR : NO_ERROR;
	/* `x ? 0 : -EPERM` is compiled to these, with a constant or a borrow. */
	case OP_NOT:
		return OWN_ERROR | NO_ERROR;
	case OP_SUBTRACT:
		return effect->a.kind == OPERAND_IMMEDIATE || effect->b.kind == OPERAND_IMMEDIATE ||
				       effect->b.base >= REGISTER_SCRATCH ?
			       OWN_ERROR | NO_ERROR :
			       NO_ERROR;
	default:
		return NO_ERROR;
	}
}

static void apply(struct search *search, const struct effect *effect, uint64_t *sources)
{
	const struct insn_operand *to = &effect->to;
	uint64_t a = sources_of(search, sources, &effect->a);
	uint64_t b = sources_of(search, sources, &effect->b), result = result_of(effect, a, b);

	/* A value is used if it is looked at, stored or passed on, and not if it is merely copied.
	 */
	if (effect->operation == OP_ADDRESS)
		search->used |= effect->a.base == REGISTER_NONE ? 0 : sources[effect->a.base];
	else if (effect->operation == OP_MOVE || effect->operation == OP_MOVE_SIGNED)
		search->used |= to->kind == OPERAND_REGISTER ? 0 : a;
	else if (effect->operation != OP_XOR)
		search->used |= a | b;

	if (to->kind == OPERAND_REGISTER) {
		/* What an atomic addition gives back is a count. */
		sources[to->base] = to->base < REGISTER_SCRATCH ? result : NO_ERROR;
	} else if (is_spill(search->arch, to)) {
		sources[SPILLS] |= result;
	} else if (result & (OWN_ERROR | CALLS) && offset_bit(to)) {
		sources[POINTERS] |= result;
		sources[POINTER_OFFSETS] |= offset_bit(to);
	}
}

static void step(void *context, const struct insn *insn, bool leaves, uint64_t *sources)
{
	struct search *search = context;
	const struct arch *arch = search->arch;
	uint64_t call = 1ull << search->call_bit[insn - search->code->insns];
	bool calls = insn->kind == INSN_CALL;

	for_each_effect(effect, insn)
		apply(search, effect, sources);
	for (int i = 0; calls && i < arch->argument_count; i++)
		search->used |= sources[arch->arguments[i]];
	for (uint32_t lost = calls ? arch->clobbered : insn->clobbers; lost; lost &= lost - 1)
		sources[__builtin_ctz(lost)] = NO_ERROR;
	if (calls)
		sources[arch->result] = call | NO_ERROR;
	if (leaves || insn->kind == INSN_RETURN)
		search->returned |= leaves ? call : sources[arch->result];
}

static bool may_call(const struct code *code, const struct insn *insn)
{
	if (insn->kind == INSN_JUMP || insn->kind == INSN_BRANCH)
		return !code__at(code, insn->target);
	return insn->kind == INSN_CALL;
}

static bool is_stack_address(const struct arch *arch, const struct effect *effect)
{
	return operand__is_register(&effect->a, arch->stack) ||
	       (effect->operation == OP_ADDRESS && effect->a.base == arch->stack);
}

/* Whether it takes the address of a local variable, or so it seems. */
static bool lends_stack(const struct arch *arch, const struct insn *insn)
{
	for_each_effect(effect, insn)
		if (!operand__is_register(&effect->to, arch->stack) &&
		    (is_stack_address(arch, effect) ||
		     operand__is_register(&effect->b, arch->stack)))
			return true;
	return false;
}

static uint8_t *number_calls(struct search *search)
{
	const struct code *code = search->code;

	search->call_bit = g_new0(uint8_t, code->count);
	for (size_t i = 0, count = 0; i < code->count; i++) {
		if (may_call(code, &code->insns[i]))
			search->call_bit[i] = FIRST_CALL_BIT + count++ % CALL_BITS;
		search->lends_stack |= lends_stack(search->arch, &code->insns[i]);
	}
	return search->call_bit;
}

bool code__makes_errors(const struct code *code, GPtrArray *returned, GPtrArray *used)
{
	struct search search = { code, code->arch };
	g_autofree uint8_t *call_bit = number_calls(&search);

	code__propagate(code, code__at(code, code->function->address), (uint64_t[PLACE_COUNT]){},
			UNLIKE_RESULT, step, &search);
	for (size_t i = 0; i < code->count; i++) {
		if (call_bit[i] && search.returned & 1ull << call_bit[i])
			g_ptr_array_add(returned, (gpointer)&code->insns[i]);
		if (used && call_bit[i] && (search.returned | search.used) & 1ull << call_bit[i])
			g_ptr_array_add(used, (gpointer)&code->insns[i]);
	}
	return search.returned & OWN_ERROR;
}

int insn__copied_register(const struct insn *insn)
{
	const struct effect *move = insn->effects;

	return insn->effect_count == 1 && move->to.kind == OPERAND_REGISTER &&
			       move->a.kind == OPERAND_REGISTER && move->a.size >= 4 &&
			       (move->operation == OP_MOVE || move->operation == OP_MOVE_SIGNED) ?
		       move->a.base :
		       REGISTER_NONE;
}

/* The register that @insn only compares with a constant, or tests for zero or for its sign. */
static int tested_register(const struct insn *insn)
{
	const struct effect *test = insn->effects;
	bool constant = test->b.kind == OPERAND_IMMEDIATE;

	if (insn->effect_count != 1 || test->to.kind || test->a.kind != OPERAND_REGISTER ||
	    test->a.size < 4 || insn->otherwise)
		return REGISTER_NONE;
	if (test->operation == OP_AND)
		constant = effect__has_twin_operands(test) ||
			   (constant && (test->b.value & size__mask(test->size)) ==
						1ull << (8 * test->size - 1));
	return constant && (test->operation == OP_AND || test->operation == OP_SUBTRACT) ?
		       test->a.base :
		       REGISTER_NONE;
}

static uint64_t unlike(const uint64_t *sources, int number)
{
	return number == REGISTER_NONE		    ? UINT32_MAX :
	       sources[UNLIKE_RESULT] >> number & 1 ? ~(1u << number) :
						      sources[UNLIKE_RESULT];
}

/* The registers that differ from some value after @insn, if @before did. */
static uint64_t unlike_after(const struct insn *insn, uint64_t before)
{
	int copied = insn__copied_register(insn);

	return copied == REGISTER_NONE || before >> copied & 1 ? before | insn->writes :
								 before & ~(uint64_t)insn->writes;
}

static void rule_out_errors(uint64_t *sources, uint32_t registers)
{
	for (; registers; registers &= registers - 1)
		sources[__builtin_ctz(registers)] =
			(sources[__builtin_ctz(registers)] & IMPORTED) | NO_ERROR;
}

/* A pointer that is followed is not an error. */
static void rule_out_base(const struct insn_operand *operand, uint64_t *sources)
{
	if (operand->kind == OPERAND_MEMORY && operand->index == REGISTER_NONE &&
	    operand->base < REGISTER_COUNT)
		rule_out_errors(sources, ~unlike(sources, operand->base));
}

static uint64_t with_inverse(uint32_t number)
{
	return (uint64_t)~number << 32 | number;
}

/* A result that is saved on the stack around a call comes back as it was. */
static void follow_spill(const struct search *search, const struct insn *insn, uint64_t *sources)
{
	const struct effect *move = insn->effects;
	int stack = search->arch->stack;
	bool copies = insn->effect_count == 1 && move->operation == OP_MOVE && move->size >= 4 &&
		      !search->lends_stack;

	if (copies && move->to.kind == OPERAND_REGISTER && move->a.kind == OPERAND_MEMORY &&
	    move->a.base == stack && move->a.index == REGISTER_NONE &&
	    sources[LAST_SPILL_AT] == with_inverse(move->a.value))
		sources[move->to.base] = sources[LAST_SPILL];
	if (insn->kind != INSN_CALL && (insn->writes_memory || insn->writes & 1u << stack))
		sources[LAST_SPILL_AT] = UINT64_MAX;
	if (copies && move->to.kind == OPERAND_MEMORY && move->to.base == stack &&
	    move->to.index == REGISTER_NONE && move->a.kind == OPERAND_REGISTER) {
		sources[LAST_SPILL] = sources[move->a.base];
		sources[LAST_SPILL_AT] = with_inverse(move->to.value);
	}
}

static void step_with_tests(void *context, const struct insn *insn, bool leaves, uint64_t *sources)
{
	struct search *search = context;
	const struct arch *arch = search->arch;
	uint32_t index = insn - search->code->insns, result = 1u << arch->result;
	const struct effect *first = insn->effects;

	/* Such a pointer leads out of the RDMA modules, as ipv6_stub does. */
	if (may_call(search->code, insn) && !insn->target &&
	    sources_of(search, sources, &first->a) & IMPORTED)
		search->unwatched |= 1ull << search->call_bit[index];
	for_each_effect(effect, insn) {
		if (effect->operation == OP_ADDRESS)
			continue;
		rule_out_base(&effect->to, sources);
		rule_out_base(&effect->a, sources);
	}
	step(search, insn, leaves, sources);
	follow_spill(search, insn, sources);
	/* put_user() has its own convention. */
	for (uint32_t lost = insn->kind == INSN_CALL ? arch->clobbered : 0; lost; lost &= lost - 1)
		sources[__builtin_ctz(lost)] = sources[arch->result];
	if (leaves && search->unwatched >> search->call_bit[index] & 1)
		g_array_append_val(search->passages, ((struct passage){ insn, .own = result }));

	sources[UNTESTED] = unlike_after(insn, sources[UNTESTED]);
	if (insn->writes_flags) {
		sources[UNTESTED] = unlike(sources, tested_register(insn));
		sources[TESTS] = with_inverse(index);
	}
	sources[UNLIKE_RESULT] = insn->writes & result ?
					 unlike(sources, insn__copied_register(insn)) & ~result :
					 unlike_after(insn, sources[UNLIKE_RESULT]);
	if (insn->writes & 1u << arch->frame)
		sources[UNFRAMED] = !operand__is_register(&first->to, arch->frame) ||
				    !is_stack_address(arch, first);
}

static bool admits(const struct effect *test, enum condition condition, uint64_t value)
{
	uint64_t other = test->b.kind == OPERAND_IMMEDIATE ? (uint64_t)test->b.value : value;
	bool masks = test->operation == OP_AND, holds;

	if ((condition & ~1) == COND_NEGATIVE && (masks || !other))
		condition ^= COND_NEGATIVE ^ COND_LESS;
	return !condition__evaluate(condition, masks ? value & other : value, masks ? 0 : other,
				    test->size, &holds) ||
	       holds;
}

/* Drops from the tested registers what cannot have led the branch @from to go @to. */
static void narrow(const struct search *search, const struct insn *from, const struct insn *to,
		   uint64_t *sources)
{
	enum condition condition = from->condition ^ (to->address != from->target);
	uint32_t index = sources[TESTS], tested;
	const struct effect *test = from->effects;
	bool errors, success;

	tested = ~(from->effect_count ? unlike(sources, tested_register(from)) : sources[UNTESTED]);
	if (!tested || (!from->effect_count && index & sources[TESTS] >> 32))
		return;
	if (!from->effect_count)
		test = search->code->insns[index].effects;
	errors = admits(test, condition, -1) || admits(test, condition, -4095) ||
		 (result__errno(test->b.value) && admits(test, condition, test->b.value));
	success = admits(test, condition, 0) ||
		  (test->operation == OP_SUBTRACT && test->b.value > 0) ||
		  (test->size == 8 && condition < COND_LESS &&
		   admits(test, condition, search->arch->kernel_start));
	if (!errors)
		rule_out_errors(sources, tested);
	for (; errors && !success && tested; tested &= tested - 1) {
		uint64_t *place = &sources[__builtin_ctz(tested)];

		*place = (*place & ~NO_ERROR) | (*place & GIVEN ? OWN_ERROR : 0);
	}
}

static void cross(void *context, const struct insn *from, const struct insn *to, uint64_t *sources)
{
	struct search *search = context;
	struct passage passage = { from, to, .framed = !sources[UNFRAMED] };

	if (from->kind == INSN_BRANCH && from->target != from->address + from->size)
		narrow(search, from, to, sources);
	for (int i = 0; i < search->arch->register_count; i++) {
		passage.own |= (uint32_t) !!(sources[i] & (OWN_ERROR | search->unwatched)) << i;
		passage.indirect |= (uint32_t) !!(sources[i] & search->indirect) << i;
		passage.success |= (uint32_t) !!(sources[i] & NO_ERROR) << i;
	}
	g_array_append_val(search->passages, passage);
}

GArray *code__passages(const struct code *code, callee_test *is_watched, void *context)
{
	struct search search = { code, code->arch,
				 .passages = g_array_new(false, false, sizeof(struct passage)) };
	g_autofree uint8_t *call_bit = number_calls(&search);
	uint64_t initial[PLACE_COUNT] = { [UNLIKE_RESULT] = ~(1u << code->arch->result),
					  [UNTESTED] = UINT32_MAX,
					  [LAST_SPILL_AT] = UINT64_MAX,
					  [UNFRAMED] = true };

	for (int i = 0; i < REGISTER_COUNT; i++)
		initial[i] = NO_ERROR | GIVEN;
	for (size_t i = 0; i < code->count; i++) {
		if (call_bit[i] && !code->insns[i].target)
			search.indirect |= 1ull << call_bit[i];
		else if (call_bit[i] && !is_watched(context, code__callee(code, &code->insns[i])))
			search.unwatched |= 1ull << call_bit[i];
	}
	code__propagate_by_way(code, code__at(code, code->function->address), initial, PLACE_COUNT,
			       step_with_tests, cross, &search);
	return search.passages;
}
