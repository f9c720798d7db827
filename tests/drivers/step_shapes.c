/*
 * Finds the checks in ordinary compiled code, with SIGTRAP standing in for kprobes.
 *
 * usage: step_shapes OBJECT BINARY MAP [DEBUG_DIR]
 *
 * BINARY is OBJECT linked flat at LOAD_ADDRESS, and MAP has a line "ADDRESS NAME" for each of its
 * symbols. Every function case_*() is called, and must return an errno. Every status_*() must
 * return the status that it has set in a request. Prints a line of JSON each.
 */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "locate/check/check.h"
#include "locate/debuginfo/debuginfo.h"
#include "util/error.h"

#define LOAD_ADDRESS 0x53100000
#define LOAD_BYTES (1 << 20)
#define MAX_HITS 4096
#define MAX_RUNS 8

static struct image *image;
static GHashTable *addresses; /* by name */
static const struct probe *probes[LOAD_BYTES];
static struct hit hits[MAX_HITS];
static size_t hit_count;

static uint64_t loaded_at(uint64_t address)
{
	const struct symbol *symbol = image__symbol_at(image, address);

	if (!symbol)
		return address;
	return GPOINTER_TO_SIZE(g_hash_table_lookup(addresses, symbol->name)) + address -
	       symbol->address;
}

static void read_memory(struct hit *hit, const struct insn_operand *memory)
{
	uint64_t address = loaded_at(memory->value);

	address += memory->base == REGISTER_NONE ? 0 : hit->registers[memory->base];
	address +=
		memory->index == REGISTER_NONE ? 0 : hit->registers[memory->index] * memory->scale;
	if (address >> 63)
		return;
	hit->window_offset = address & 7;
	hit->window_size = sizeof(hit->window);
	for (size_t i = 0; i < sizeof(hit->window); i++)
		hit->window[i] = ((const volatile uint8_t *)(address & ~7ULL))[i];
}

static void take_hit(uint64_t address, const uint64_t *registers, uint64_t flags)
{
	uint64_t offset = address - LOAD_ADDRESS;
	struct hit *hit = &hits[hit_count];

	if (offset >= LOAD_BYTES || !probes[offset] || hit_count == MAX_HITS)
		return;
	*hit = (struct hit){ .probe = probes[offset], .address = address, .flags = flags };
	memcpy(hit->registers, registers, sizeof(hit->registers));
	if (hit->probe->reads)
		read_memory(hit, insn__memory_source(hit->probe->reads));
	hit_count++;
}

#ifdef __x86_64__
#define TRAP_FLAG "0x100"

static void on_trap(int signal G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED, void *context)
{
	static const int in_dwarf_order[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
					      REG_RBP, REG_RSP, REG_R8,	 REG_R9,  REG_R10, REG_R11,
					      REG_R12, REG_R13, REG_R14, REG_R15 };
	const greg_t *saved = ((ucontext_t *)context)->uc_mcontext.gregs;
	uint64_t registers[REGISTER_COUNT] = {};

	for (size_t i = 0; i < G_N_ELEMENTS(in_dwarf_order); i++)
		registers[i] = saved[in_dwarf_order[i]];
	take_hit(saved[REG_RIP], registers, saved[REG_EFL]);
}

static int run_stepping(int (*function)(void))
{
	int result;

	asm volatile("pushfq; orq $" TRAP_FLAG ", (%%rsp); popfq" : : : "memory", "cc");
	result = function();
	asm volatile("pushfq; andq $~" TRAP_FLAG ", (%%rsp); popfq" : : : "memory", "cc");
	return result;
}
#else
/* arm64 has no trap flag. Every instruction is a breakpoint, but for the one that runs. */
#define BREAKPOINT 0xd4200000

static uint32_t covered[LOAD_BYTES / sizeof(uint32_t)];
static uint32_t *lifted;

static void set_breakpoint(uint32_t *word, bool set)
{
	uint32_t *kept = &covered[word - (uint32_t *)LOAD_ADDRESS];

	*kept = *kept ?: *word;
	*word = set ? BREAKPOINT : *kept;
	__builtin___clear_cache((char *)word, (char *)(word + 1));
}

static void set_breakpoints(bool set)
{
	size_t count;
	const struct symbol *symbols = image__symbols(image, &count);

	lifted = NULL;
	for (const struct symbol *symbol = symbols; symbol < symbols + count; symbol++)
		for (size_t at = 0; symbol->kind == SYMBOL_FUNCTION && at < symbol->size;
		     at += sizeof(uint32_t))
			set_breakpoint((uint32_t *)(loaded_at(symbol->address) + at), set);
}

static void on_trap(int signal G_GNUC_UNUSED, siginfo_t *info G_GNUC_UNUSED, void *context)
{
	const mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
	uint64_t registers[REGISTER_COUNT] = { [REGISTER_COUNT - 1] = saved->sp };
	uint32_t *word = (uint32_t *)saved->pc;

	memcpy(registers, saved->regs, sizeof(saved->regs));
	take_hit(saved->pc, registers, saved->pstate);
	if (lifted)
		set_breakpoint(lifted, true);
	set_breakpoint(lifted = word, false);
}

static int run_stepping(int (*function)(void))
{
	int result;

	set_breakpoints(true);
	result = function();
	set_breakpoints(false);
	return result;
}
#endif

static void arm(GPtrArray *pending)
{
	for (guint i = 0; i < pending->len; i++) {
		struct probe *probe = pending->pdata[i];

		probes[loaded_at(probe->insn->address) - LOAD_ADDRESS] = probe;
		probe->armed = true;
	}
	g_ptr_array_set_size(pending, 0);
}

static void examine(const struct symbol *function, struct setter *setter, const char *debug_dir)
{
	struct check_evidence evidence = {
		.hits = hits, .frames = &function, .frame_count = 1, .setter = setter
	};
	json_t *notes = json_pack("{s:s}", "case", function->name);
	struct plan *plan = plan__new(1000);
	g_autofree char *why_unknown = NULL;
	check_auto *check = NULL;
	int runs = 0;

	memset(probes, 0, sizeof(probes));
	check = check__find(plan, &evidence, debug_dir, &why_unknown);
	for (; runs < MAX_RUNS && plan__pending(plan)->len; runs++) {
		arm(plan__pending(plan));
		hit_count = 0;
		evidence.err = -run_stepping((int (*)(void))loaded_at(function->address));
		evidence.hit_count = hit_count;
		check__free(check);
		check = check__find(plan, &evidence, debug_dir, &why_unknown);
	}
	debuginfo__add_lines(check, debug_dir);
	check__write(check, notes);
	json_object_set_new(notes, "check_unknown", json_string(why_unknown));
	json_object_set_new(notes, "runs", json_integer(runs));
	if (setter && setter->function)
		json_object_set_new(notes, "setter",
				    json_pack("{s:s, s:b}", "function", setter->function->name,
					      "shared", setter->shared));
	json_dumpf(notes, stdout, 0);
	putchar('\n');
	json_decref(notes);
	plan__free(plan);
}

static void examine_status(const struct symbol *function, const char *debug_dir)
{
	static const struct status_holder places[] = { { 64 },
						       { .function = "complete", .argument = 1 } };
	g_autoptr(GArray) holders = g_array_new(false, false, sizeof(*places));
	int status = ((int (*)(void))loaded_at(function->address))();

	g_array_append_vals(holders, places, G_N_ELEMENTS(places));
	examine(function, &(struct setter){ image, holders, 1U << status }, debug_dir);
}

static bool load(const char *binary, const char *map)
{
	void *memory = mmap((void *)LOAD_ADDRESS, LOAD_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
	g_autofree char *bytes = NULL, *text = NULL;
	g_auto(GStrv) lines = NULL;
	gsize size;

	if (memory == MAP_FAILED || !g_file_get_contents(binary, &bytes, &size, NULL) ||
	    size > LOAD_BYTES || !g_file_get_contents(map, &text, NULL, NULL))
		return false;
	memcpy(memory, bytes, size);
	addresses = g_hash_table_new(g_str_hash, g_str_equal);
	lines = g_strsplit(g_strchomp(text), "\n", 0);
	for (char **line = lines; *line; line++) {
		char *name;
		uint64_t address = g_ascii_strtoull(*line, &name, 16);

		g_hash_table_insert(addresses, g_strdup(name + 1), GSIZE_TO_POINTER(address));
	}
	return true;
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_sigaction = on_trap, .sa_flags = SA_SIGINFO };
	const struct symbol *symbols;
	size_t count;

	if (argc < 4 || image__open(&image, argv[1]) || !load(argv[2], argv[3])) {
		fprintf(stderr, "usage: step_shapes OBJECT BINARY MAP [DEBUG_DIR] (%s)\n",
			error__text());
		return 2;
	}
	sigaction(SIGTRAP, &action, NULL);
	symbols = image__symbols(image, &count);
	for (size_t i = 0; i < count; i++)
		if (g_str_has_prefix(symbols[i].name, "case_") && !symbols[i].hot)
			examine(&symbols[i], NULL, argv[4]);
		else if (g_str_has_prefix(symbols[i].name, "status_") && !symbols[i].hot)
			examine_status(&symbols[i], argv[4]);
	return 0;
}
