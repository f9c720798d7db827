/* A made-up architecture, with 32 registers and compare-and-branch, gets origins and checks. */
#include <errno.h>

#include "locate/binary/image_private.h"
#include "locate/check/check.h"
#include "locate/origin/origin_flow.h"
#include "scratch.h"

#define START 0x10000
#define AT(index) (START + 4 * (index))
#define R(number) operand__register(number, 4)
#define K(value) operand__immediate(value, 4)

static void add(GArray *insns, int kind, int condition, uint64_t target, struct effect effect)
{
	struct insn insn = { AT(insns->len), target, 4, kind, condition };

	if (effect.size)
		insn__add(&insn, effect);
	g_array_append_val(insns, insn);
}

/* refuse(a, b): if (a & 8 || a - b > 9) return -EINVAL; return other() ?: 0; */
static void decode(const uint8_t *bytes G_GNUC_UNUSED, size_t size G_GNUC_UNUSED,
		   uint64_t address G_GNUC_UNUSED, GArray *insns)
{
	const struct effect none = {};

	add(insns, INSN_PLAIN, 0, 0,
	    (struct effect){ OP_SUBTRACT, 4, FLAGS_KEPT, R(30), R(0), R(1) });
	add(insns, INSN_PLAIN, 0, 0,
	    (struct effect){ OP_SUBTRACT, 4, FLAGS_SUBTRACT, {}, R(30), K(9) });
	add(insns, INSN_BRANCH, COND_NOT_EQUAL, AT(8),
	    (struct effect){ OP_AND, 4, FLAGS_LOGIC, {}, R(0), K(8) });
	add(insns, INSN_BRANCH, COND_ABOVE, AT(8), none);
	add(insns, INSN_CALL, 0, AT(100), none);
	add(insns, INSN_BRANCH, COND_NOT_EQUAL, AT(7),
	    (struct effect){ OP_SUBTRACT, 4, FLAGS_SUBTRACT, {}, R(0), K(0) });
	add(insns, INSN_PLAIN, 0, 0, (struct effect){ OP_MOVE, 4, FLAGS_KEPT, R(0), K(0) });
	add(insns, INSN_RETURN, 0, 0, none);
	add(insns, INSN_PLAIN, 0, 0, (struct effect){ OP_MOVE, 4, FLAGS_KEPT, R(0), K(-EINVAL) });
	add(insns, INSN_RETURN, 0, 0, none);
}

static bool holds(enum condition condition G_GNUC_UNUSED, uint64_t flags)
{
	return flags;
}

static bool is_tracer_hook(const struct insn *insn G_GNUC_UNUSED, uint64_t offset G_GNUC_UNUSED,
			   const char *callee G_GNUC_UNUSED, bool in_memory G_GNUC_UNUSED)
{
	return false;
}

static const struct arch made_up = { .register_count = 32,
				     .stack = 31,
				     .frame = 29,
				     .argument_count = 2,
				     .arguments = { 0, 1 },
				     .clobbered = 0x4003ffff,
				     .kernel_start = 1ULL << 63,
				     .holds = holds,
				     .decode = decode,
				     .is_tracer_hook = is_tracer_hook };

static const struct symbol *make_function(void)
{
	struct image *image = image__new("made_up", &made_up);

	image->path = g_strdup("made_up.ko");
	image->start = START;
	image->bytes = g_malloc0(image->size = 40);
	image__add_symbol(image, (struct symbol){ "refuse", .address = START, .size = 40 });
	return image__symbol(image, "refuse");
}

static void errors_are_followed(UNUSED_STATE)
{
	g_autoptr(GPtrArray) returned = g_ptr_array_new();
	const struct symbol *function = make_function();
	g_autofree struct code *code = NULL;

	assert_int_equal(code__decode(&code, function), 0);
	assert_true(code__makes_errors(code, returned, NULL));
	assert_int_equal(returned->len, 1);
	assert_int_equal(code__consequence(code, AT(5), -EIO, EIO), CONSEQUENCE_CERTAIN);
	assert_int_equal(code__consequence(code, AT(5), -EIO, EINVAL), CONSEQUENCE_NONE);
	image__close(function->image);
}

/* @passed are the probed instructions that refuse(@a, @b) runs, ending in 9. */
static void assert_check(uint64_t a, uint64_t b, const int *passed, const char *text)
{
	const struct symbol *function = make_function();
	struct hit hits[5] = {};
	struct check_evidence evidence = { hits, 0, &function, 1, EINVAL };
	struct plan *plan = plan__new(100);
	g_autofree char *why_unknown = NULL;
	check_auto *check = NULL;
	const struct code *code;

	assert_int_equal(plan__watch(plan, function, &code), 0);
	for (guint i = 0; i < plan__pending(plan)->len; i++)
		((struct probe *)plan__pending(plan)->pdata[i])->armed = true;
	do
		hits[evidence.hit_count++] = (struct hit){
			plan__probe(plan, &code->insns[*passed]),
			.registers = { *passed == 9 ? (uint32_t)-EINVAL : a,
				       b, [30] = *passed ? a - b : 0 },
			.flags = *passed == 3,
		};
	while (*passed++ != 9);
	check = check__find(plan, &evidence, NULL, &why_unknown);
	assert_non_null(check);
	assert_string_equal(check->text, text);
	plan__free(plan);
	image__close(function->image);
}

static void a_branch_may_make_its_own_test_and_keep_the_flags(UNUSED_STATE)
{
	assert_check(12, 5, (int[]){ 0, 2, 9 }, "an argument of unknown name (0xc) has bit 0x8");
	assert_check(23, 5, (int[]){ 0, 2, 3, 9 }, "a value of unknown name (18) > 9");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(errors_are_followed),
		cmocka_unit_test(a_branch_may_make_its_own_test_and_keep_the_flags),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
