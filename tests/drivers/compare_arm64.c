/*
 * Runs seeded, random arm64 arithmetic both on the CPU and through the decoder, and prints each
 * sequence on whose results they differ. The last line has the number that were compared.
 */
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "locate/binary/image_private.h"
#include "locate/code/dataflow.h"

#define ROUNDS 20000
#define LENGTH 3
#define REGISTERS 4

/* They load x0 to x3 from the argument, and store them there again. */
static const uint32_t prologue[] = { 0xaa0003e8, 0xa9400500, 0xa9410d02 };
static const uint32_t epilogue[] = { 0xa9000500, 0xa9010d02, 0xd65f03c0 };

static GRand *dice;
static sigjmp_buf undefined;

static void on_sigill(int signal G_GNUC_UNUSED)
{
	siglongjmp(undefined, 1);
}

static bool is_compared(const struct insn_operand *operand)
{
	return operand->kind == OPERAND_IMMEDIATE || !operand->kind ||
	       (operand->base >= 0 && operand->base < REGISTERS) ||
	       operand->base >= REGISTER_SCRATCH;
}

/* Of rev16, the decoder tells only the part that compilers use. */
static bool is_exact(const struct insn *insn)
{
	for_each_effect(effect, insn)
		if (effect->operation == OP_UNKNOWN || effect->size == 2 ||
		    !is_compared(&effect->to) || !is_compared(&effect->a) ||
		    !is_compared(&effect->b))
			return false;
	return insn->effect_count;
}

/* Each field that may name a register is often made to name one of the first, or the zero register.
 */
static uint32_t add_random_insn(GArray *insns)
{
	for (guint count = insns->len;; g_array_set_size(insns, count)) {
		uint32_t word = g_rand_int(dice) & ~(7U << 26);

		word |= g_rand_boolean(dice) ? 0x10000000 : g_rand_boolean(dice) << 28 | 0x0a000000;
		for (const int *at = (int[]){ 0, 5, 10, 16, -1 }; *at >= 0; at++)
			if (g_rand_int_range(dice, 0, 4))
				word = g_rand_int_range(dice, 0, 8) ? word & ~(28U << *at) :
								      word | 31U << *at;
		arch_arm64.decode((uint8_t *)&word, sizeof(word), 0, insns);
		if (is_exact(&g_array_index(insns, struct insn, count)))
			return word;
	}
}

static uint64_t random_value(void)
{
	uint64_t value = (uint64_t)g_rand_int(dice) << 32 | g_rand_int(dice);

	return g_rand_boolean(dice) ? value : (uint64_t)g_rand_int_range(dice, -3, 4);
}

/* No compiler asks for the carry after a logical operation, and the decoder does not know it. */
static bool asks_for_carry(const struct machine *machine, const struct insn *insn)
{
	return machine->flags.kind == FLAGS_LOGIC && insn->condition >= COND_BELOW &&
	       insn->condition < COND_LESS;
}

static bool compare_once(const struct code *code, uint32_t *text)
{
	g_autoptr(GArray) insns = g_array_new(false, false, sizeof(struct insn));
	uint32_t *words = text + G_N_ELEMENTS(prologue);
	uint64_t values[REGISTERS], told;
	struct machine machine;
	struct exprs pool;
	bool compared = true;

	exprs__init(&pool);
	machine__init(&machine, &pool, code);
	for (int i = 0; i < REGISTERS; i++)
		expr__learn(machine.registers[i], values[i] = random_value(), 8);
	for (int i = 0; i < LENGTH; i++) {
		words[i] = add_random_insn(insns);
		compared &= !asks_for_carry(&machine, &g_array_index(insns, struct insn, i));
		machine__step(&machine, &g_array_index(insns, struct insn, i));
	}
	__builtin___clear_cache((char *)text, (char *)(words + LENGTH + G_N_ELEMENTS(epilogue)));
	if (sigsetjmp(undefined, true))
		compared = false;
	else
		((void (*)(uint64_t *))text)(values);
	for (int i = 0; i < REGISTERS && compared; i++)
		if (expr__value(machine.registers[i], 8, &told) && told != values[i])
			printf("%08x %08x %08x: x%d is %#jx, not %#jx\n", words[0], words[1],
			       words[2], i, (uintmax_t)values[i], (uintmax_t)told);
	exprs__clear(&pool);
	return compared;
}

int main(void)
{
	uint32_t *text = mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct symbol function = { .image = image__new("random", &arch_arm64) };
	unsigned compared = 0;

	function.image->path = "random.ko";
	dice = g_rand_new_with_seed(1);
	signal(SIGILL, on_sigill);
	memcpy(text, prologue, sizeof(prologue));
	memcpy(text + G_N_ELEMENTS(prologue) + LENGTH, epilogue, sizeof(epilogue));
	for (int i = 0; i < ROUNDS; i++)
		compared += compare_once(&(struct code){ &function, &arch_arm64 }, text);
	printf("%u\n", compared);
	return 0;
}
