/* arm64's instructions, as the GNU assembler encodes them, and what the analysis makes of them. */
#include <elf.h>

#include "locate/binary/image_private.h"
#include "locate/code/dataflow.h"
#include "scratch.h"

#define START 0xffff8000a5310000
#define IMAGE_BYTES 0x200
#define TABLE 0x100
#define AT(index) (START + 4 * (index))
#define NOP 0xd503201f
#define RET 0xd65f03c0

static struct image *image;
static struct code *code;
static struct exprs pool;
static struct machine machine;

static int open_image(UNUSED_STATE)
{
	image = image__new("test", &arch_arm64);
	image->path = g_strdup("test.ko");
	image->start = START;
	image->bytes = g_malloc0(image->size = IMAGE_BYTES);
	exprs__init(&pool);
	return 0;
}

static int close_image(UNUSED_STATE)
{
	g_clear_pointer(&code, g_free);
	image__close(image);
	exprs__clear(&pool);
	return 0;
}

static void decode(const uint32_t *words, size_t size)
{
	memcpy(image->bytes, words, size);
	image__add_symbol(image, (struct symbol){ "f", .address = START, .size = size });
	assert_int_equal(code__decode(&code, image__symbol(image, "f")), 0);
	machine__init(&machine, &pool, code);
}

#define DECODE(...) decode((uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ }))

static struct insn one(uint32_t word)
{
	g_autoptr(GArray) insns = g_array_new(false, false, sizeof(struct insn));

	arch_arm64.decode((uint8_t *)&word, sizeof(word), START, insns);
	return g_array_index(insns, struct insn, 0);
}

/* What x0 holds after the next @count instructions. */
static uint64_t run(unsigned count)
{
	uint64_t value;

	while (count--)
		machine__step(&machine, &code->insns[pool.step++]);
	assert_true(expr__value(machine.registers[0], 8, &value));
	return value;
}

static void pairs_and_atomics_go_through_memory(UNUSED_STATE)
{
	DECODE(0xa9be0be1, /* stp x1, x2, [sp, #-32]! */
	       0xf94007e0, /* ldr x0, [sp, #8] */
	       0xb98003e0, /* ldrsw x0, [sp] */
	       0x910003e3, /* mov x3, sp */
	       0xa9400063, /* ldp x3, x0, [x3] */
	       0xb82203e0, /* ldadd w2, w0, [sp] */
	       0x88dfffe0, /* ldar w0, [sp] */
	       0xa8c203e3); /* ldp x3, x0, [sp], #32 */
	expr__learn(machine.registers[1], 0x1234fffffff0, 8);
	expr__learn(machine.registers[2], 5, 8);
	assert_int_equal(run(2), 5);
	assert_int_equal(run(1), -16);
	assert_int_equal(run(2), 5);
	assert_int_equal(run(1), 0xfffffff0);
	assert_int_equal(run(1), 0xfffffff5);
	assert_int_equal(run(1), 5);
	assert_ptr_equal(machine.registers[arch_arm64.stack], machine.frame);
}

static void a_conditional_comparison_needs_only_its_first_half_to_fail(UNUSED_STATE)
{
	DECODE(0x71000c5f, /* cmp w2, #3 */
	       0x7a430820, /* ccmp w1, #3, #0, eq */
	       0x1a9f17e0); /* cset w0, eq */
	expr__learn(machine.registers[2], 4, 8);
	assert_int_equal(run(3), 0);
}

static void branches_and_protections(UNUSED_STATE)
{
	static const struct {
		uint32_t word;
		int kind, condition, distance;
	} cases[] = {
		{ 0x37f80040, INSN_BRANCH, COND_LESS, 8 }, /* tbnz w0, #31 */
		{ 0xb647ffc0, INSN_BRANCH, COND_EQUAL, -8 }, /* tbz x0, #40 */
		{ 0xb4000080, INSN_BRANCH, COND_EQUAL, 16 }, /* cbz x0 */
		{ 0x54000043, INSN_BRANCH, COND_BELOW, 8 }, /* b.cc */
		{ 0xd503245f, INSN_NOP }, /* bti c */
		{ 0xd503233f, INSN_PLAIN }, /* paciasp */
		{ 0xd65f0bff, INSN_RETURN }, /* retaa */
		{ 0xd73f0822, INSN_CALL }, /* blraa x1, x2 */
		{ 0xd4210000, INSN_TRAP }, /* brk #0x800 */
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		struct insn insn = one(cases[i].word);

		assert_int_equal(insn.kind, cases[i].kind);
		assert_int_equal(insn.condition, cases[i].condition);
		assert_int_equal(insn.target, cases[i].distance ? START + cases[i].distance : 0);
	}
	assert_int_equal(one(0xb647ffc0).effects->b.value, 1ULL << 40);
	assert_int_equal(one(0xd5384100).effects->operation, OP_CURRENT);
}

static void an_address_is_whole_only_where_every_way_agrees(UNUSED_STATE)
{
	DECODE(0x90000000, /* adrp x0, f */
	       0x340000e1, /* cbz w1, 1f */
	       0x91004000, /* add x0, x0, #0x10 */
	       0xf90007e0, /* str x0, [sp, #8] */
	       0x9400001c, /* bl g */
	       0xf94007e2, /* ldr x2, [sp, #8] */
	       0xb9400443, /* ldr w3, [x2, #4] */
	       0xf9000262, /* str x2, [x19] */
	       0xb9400403, /* 1: ldr w3, [x0, #4] */
	       RET);
	assert_int_equal(code->insns[0].effects->operation, OP_UNKNOWN);
	assert_int_equal(code->insns[6].effects->a.base, REGISTER_NONE);
	assert_int_equal(code->insns[6].effects->a.value, START + 0x14);
	assert_int_equal(code->insns[7].effects->a.kind, OPERAND_IMMEDIATE);
	assert_int_equal(code->insns[8].effects->a.base, 0);
}

static void assert_targets(const struct insn *jump, const int *indexes, size_t count)
{
	g_autoptr(GPtrArray) targets = code__targets(code, jump);

	assert_int_equal(targets->len, count);
	for (size_t i = 0; i < count; i++)
		assert_ptr_equal(targets->pdata[i], &code->insns[indexes[i]]);
}

static void gccs_table_is_signed_and_ends_with_its_range(UNUSED_STATE)
{
	memcpy(image->bytes + TABLE, (int8_t[]){ 1, -1, 0, 1 }, 4);
	DECODE(0x7100081f, /* cmp w0, #2 */
	       0x54000108, /* b.hi 1f */
	       0x90000001, /* adrp x1, table */
	       0x91040021, /* add x1, x1, :lo12:table */
	       0x38604821, /* ldrb w1, [x1, w0, uxtw] */
	       0x10000082, /* adr x2, 1f */
	       0x8b218841, /* add x1, x2, w1, sxtb #2 */
	       0xd61f0020, /* br x1 */
	       NOP, RET, RET);
	assert_targets(&code->insns[7], (int[]){ 10, 8, 9 }, 3);
}

static void clangs_table_is_unsigned(UNUSED_STATE)
{
	memcpy(image->bytes + TABLE, (uint8_t[]){ 1, 0, 0xff }, 3);
	DECODE(0x90000009, /* adrp x9, table */
	       0x91040129, /* add x9, x9, :lo12:table */
	       0x1000008a, /* adr x10, 1f */
	       0x3868692b, /* ldrb w11, [x9, x8] */
	       0x8b0b094a, /* add x10, x10, x11, lsl #2 */
	       0xd61f0140, /* br x10 */
	       RET, RET);
	assert_targets(&code->insns[5], (int[]){ 7, 6 }, 2);
}

static void an_alternative_goes_either_way(UNUSED_STATE)
{
	struct section table = { ".altinstructions", START + TABLE, 12 };

	g_array_append_val(image->sections, table);
	memcpy(image->bytes + TABLE, &(int32_t){ 8 - TABLE }, 4);
	DECODE(NOP, NOP, 0x14000002 /* b .+8 */, RET, RET);
	assert_true(code->traceable);
	assert_int_equal(code->insns[2].kind, INSN_NOP);
	assert_int_equal(code->insns[2].patched_target, AT(4));
}

static void a_loaded_module_has_veneers_and_patched_entries(UNUSED_STATE)
{
	struct insn veneer[] = { one(0x90000010), one(0x91010210), one(0xd61f0200) };
	struct insn save_link = one(0xaa1e03e9);

	assert_int_equal(arch_arm64.veneer_target(veneer, 3), START + 0x40);
	veneer[2] = one(RET);
	assert_int_equal(arch_arm64.veneer_target(veneer, 3), 0);
	assert_true(arch_arm64.is_tracer_hook(&save_link, 0, NULL, true));
	assert_false(arch_arm64.is_tracer_hook(&save_link, 0, NULL, false));
}

static struct insn relocated(uint32_t word, unsigned type, uint64_t value)
{
	arch_arm64.relocate(type, value, START, (uint8_t *)&word, sizeof(word));
	return one(word);
}

static void relocations(UNUSED_STATE)
{
	uint64_t import = arch_arm64.imports_start + 0x12348;

	assert_int_equal(relocated(0x94000000, R_AARCH64_CALL26, import).target, import);
	assert_int_equal(relocated(0x94000000, R_AARCH64_CALL26, 0).target, 0);
	assert_int_equal(
		relocated(0x90000000, R_AARCH64_ADR_PREL_PG_HI21, import).effects->a.value +
			relocated(0xf9400000, R_AARCH64_LDST64_ABS_LO12_NC, import)
				.effects->a.value,
		import);
}

static void any_words_can_be_decoded_and_run(UNUSED_STATE)
{
	g_autoptr(GRand) dice = g_rand_new_with_seed(1);
	uint32_t words[TABLE / 4];

	for (int round = 0; round < 1000; round++) {
		for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
			words[i] = g_rand_int(dice);
		decode(words, sizeof(words));
		assert_int_equal(code->count, G_N_ELEMENTS(words));
		for (size_t i = 0; i < code->count; i++) {
			assert_in_range(code->insns[i].effect_count, 0, MAX_EFFECTS);
			machine__step(&machine, &code->insns[i]);
		}
		close_image(NULL);
		open_image(NULL);
	}
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_image, close_image)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(pairs_and_atomics_go_through_memory),
		TEST(a_conditional_comparison_needs_only_its_first_half_to_fail),
		TEST(branches_and_protections),
		TEST(an_address_is_whole_only_where_every_way_agrees),
		TEST(gccs_table_is_signed_and_ends_with_its_range),
		TEST(clangs_table_is_unsigned),
		TEST(an_alternative_goes_either_way),
		TEST(a_loaded_module_has_veneers_and_patched_entries),
		TEST(relocations),
		TEST(any_words_can_be_decoded_and_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
