/* Decodes whole functions and finds the way around in them, on any instruction set. */
#include "locate/code/code.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "locate/binary/image_private.h"
#include "locate/code/addresses.h"
#include "util/error.h"

#define MAX_TABLE_ENTRIES 1024
#define VENEER_BYTES 12
#define STATIC_KEY_BYTES 16

static void sum_up_effects(const struct arch *arch, struct insn *insn)
{
	bool calls = insn->kind == INSN_CALL, branches = insn->kind == INSN_BRANCH;

	insn->writes = calls ? arch->clobbered : insn->clobbers;
	insn->writes_flags = calls;
	insn->reads_flags = (branches && !insn->effect_count) || insn->otherwise;
	for_each_effect(effect, insn) {
		insn->reads |= operand__bit(&effect->a) | operand__bit(&effect->b);
		insn->writes |= operand__bit(&effect->to);
		insn->reads_flags |= effect->operation == OP_SELECT;
		insn->writes_flags |= effect->flags != FLAGS_KEPT && !branches;
		insn->writes_memory |= effect->to.kind == OPERAND_MEMORY;
	}
}

/* Decodes the @size bytes at @address, or none if they cannot be read. */
static GArray *decode_at(const struct code *code, uint64_t address, size_t size)
{
	GArray *insns = g_array_new(FALSE, FALSE, sizeof(struct insn));
	g_autofree uint8_t *bytes = g_malloc(size);

	if (image__read(code->function->image, address, bytes, size))
		code->arch->decode(bytes, size, address, insns);
	return insns;
}

/* A veneer has no symbol, and only a module in memory has any. */
static void pass_veneer(const struct code *code, struct insn *insn)
{
	const struct symbol *callee = code__callee(code, insn);
	g_autoptr(GArray) insns = NULL;

	if (!insn->target || !code->arch->veneer_target || image__path(code->function->image) ||
	    (callee && callee->address == insn->target) ||
	    (callee == code->function && insn->kind != INSN_CALL))
		return;
	insns = decode_at(code, insn->target, VENEER_BYTES);
	insn->target =
		code->arch->veneer_target((struct insn *)insns->data, insns->len) ?: insn->target;
}

/* Adds what only the image's symbols tell about @insn of @part. */
static void complete(struct code *code, const struct symbol *part, struct insn *insn)
{
	const struct symbol *callee;

	pass_veneer(code, insn);
	callee = code__callee(code, insn);
	if (callee && callee != part && code->arch->see_through)
		code->arch->see_through(insn, callee->name);
	if (!part->hot && code->arch->is_tracer_hook(
				  insn, insn->address - part->address,
				  callee && callee->address == insn->target ? callee->name : NULL,
				  !image__path(part->image))) {
		*insn = (struct insn){ insn->address, .size = insn->size, .kind = INSN_NOP };
		code->traceable = true;
	}
	sum_up_effects(code->arch, insn);
}

static void mark_static_key(const struct code *code G_GNUC_UNUSED, struct insn *insn,
			    uint64_t label)
{
	insn->patched_target = label;
}

/*
 * By the CPU's features, the kernel swaps a jump and a no-op: as between two ways to do an atomic
 * operation, of which the one that follows the no-op is for newer CPUs.
 */
static void mark_alternative(const struct code *code, struct insn *insn, uint64_t replacement)
{
	g_autoptr(GArray) other = decode_at(code, replacement, insn->size);
	const struct insn *jump = insn->kind == INSN_NOP ? (struct insn *)other->data : insn;

	if (jump && jump->kind == INSN_JUMP && code__at(code, jump->target))
		*insn = (struct insn){ insn->address, .size = insn->size, .kind = INSN_NOP,
				       .patched_target = jump->target };
}

/* An entry of such a table starts with the patched place and another, each relative to itself. */
static void mark_patches(struct code *code, const char *section, size_t entry_size,
			 void (*mark)(const struct code *code, struct insn *insn, uint64_t other))
{
	const struct image *image = code->function->image;
	const struct section *table = entry_size ? image__section(image, section) : NULL;
	struct {
		int32_t place, other;
	} entry;

	for (uint64_t at = table ? table->address : 0;
	     table && at < table->address + table->size &&
	     image__read(image, at, &entry, sizeof(entry));
	     at += entry_size) {
		struct insn *insn = (struct insn *)code__at(code, at + entry.place);

		if (insn)
			mark(code, insn, at + sizeof(entry.place) + entry.other);
	}
}

int code__decode(struct code **code, const struct symbol *symbol)
{
	const struct symbol *function = symbol__function(symbol);
	const struct symbol *parts[] = { function, function->cold };
	g_autoptr(GArray) insns = g_array_new(FALSE, FALSE, sizeof(struct insn));
	const struct arch *arch = image__arch(function->image);

	if (!arch->decode)
		return fail(-EOPNOTSUPP, "the instructions of %s are not understood", arch->name);
	if (function->kind != SYMBOL_FUNCTION)
		return fail(-EINVAL, "%s is not a function of %s", function->name,
			    image__name(function->image));
	if (function->cold && function->cold->address < function->address) {
		parts[0] = function->cold;
		parts[1] = function;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(parts) && parts[i]; i++)
		if (!symbol__decode(parts[i], insns))
			return fail(
				-EIO,
				"cannot read the code of %s: no file of %s has the loaded build "
				"id, and /proc/kcore is not readable",
				parts[i]->name, image__name(function->image));
	*code = g_malloc(sizeof(**code) + insns->len * sizeof(struct insn));
	**code = (struct code){ function, arch, .count = insns->len };
	for (guint i = 0; i < insns->len; i++) {
		struct insn *insn = &(*code)->insns[i];

		*insn = g_array_index(insns, struct insn, i);
		complete(*code, code__part(*code, insn), insn);
	}
	mark_patches(*code, "__jump_table", STATIC_KEY_BYTES, mark_static_key);
	mark_patches(*code, ".altinstructions", arch->alternative_size, mark_alternative);
	code__join_addresses(*code);
	return 0;
}

const struct symbol *code__part(const struct code *code, const struct insn *insn)
{
	const struct symbol *function = code->function;

	return insn->address - function->address < function->size ? function : function->cold;
}

static int compare_address(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct insn *insn = element;

	return address < insn->address ? -1 : address - insn->address >= insn->size;
}

static const struct insn *insn_around(const struct code *code, uint64_t address)
{
	return bsearch(&address, code->insns, code->count, sizeof(struct insn), compare_address);
}

const struct insn *code__at(const struct code *code, uint64_t address)
{
	const struct insn *insn = insn_around(code, address);

	return insn && insn->address == address ? insn : NULL;
}

const struct insn *code__call_before(const struct code *code, uint64_t address)
{
	const struct insn *insn = insn_around(code, address - 1);

	return insn && insn->kind == INSN_CALL ? insn : NULL;
}

const struct symbol *code__callee(const struct code *code, const struct insn *insn)
{
	return insn->target ? image__symbol_at(code->function->image, insn->target) : NULL;
}

static bool never_returns(const struct code *code, const struct insn *call)
{
	static const char *const names[] = {
		"__stack_chk_fail",
		"fortify_panic",
		"__fortify_panic",
		"panic",
		"usercopy_abort",
		"do_exit",
		"kthread_exit",
		"__module_put_and_kthread_exit",
		NULL,
	};
	const struct symbol *callee = code__callee(code, call);

	return callee && g_strv_contains(names, callee->name);
}

const struct insn *code__next(const struct code *code, const struct insn *insn)
{
	const struct insn *next = insn + 1;

	if (next == code->insns + code->count || next->address != insn->address + insn->size)
		return NULL;
	return insn->kind == INSN_CALL && never_returns(code, insn) ? NULL : next;
}

static void add_insn(GPtrArray *insns, const struct insn *insn)
{
	if (insn)
		g_ptr_array_add(insns, (gpointer)insn);
}

static bool find_table(const struct code *code, const struct insn *jump, struct jump_table *table)
{
	return code->arch->find_table(code->insns, code->insns + code->count, jump, table);
}

static const struct insn *table_target(const struct code *code, const struct jump_table *table,
				       uint64_t address)
{
	uint64_t entry = 0;

	if (!image__read(code->function->image, address, &entry, table->entry_size))
		return NULL;
	if (!table->is_unsigned)
		entry = size__signed(entry, table->entry_size);
	return code__at(code, table->base + entry * table->scale);
}

const struct insn *code__table_target(const struct code *code, const struct insn *jump,
				      uint64_t address)
{
	struct jump_table table;

	return find_table(code, jump, &table) ? table_target(code, &table, address) : NULL;
}

GPtrArray *code__targets(const struct code *code, const struct insn *insn)
{
	GPtrArray *targets = g_ptr_array_new();
	struct jump_table table;

	if (insn->target || !find_table(code, insn, &table)) {
		add_insn(targets, code__at(code, insn->target));
		return targets;
	}
	for (uint64_t i = 0; i == targets->len && i < MIN(table.length, MAX_TABLE_ENTRIES); i++)
		add_insn(targets, table_target(code, &table, table.address + i * table.entry_size));
	return targets;
}

/* Adds to @next what can run right after @insn. True if that can also be a tail call. */
static bool add_successors(const struct code *code, const struct insn *insn, GPtrArray *next)
{
	bool jumps = insn->kind == INSN_JUMP || insn->kind == INSN_BRANCH, leaves;

	if (jumps)
		g_ptr_array_extend_and_steal(next, code__targets(code, insn));
	leaves = jumps && !next->len;
	if (!jumps && insn->patched_target)
		add_insn(next, code__at(code, insn->patched_target));
	if (insn->kind != INSN_RETURN && (insn->kind != INSN_JUMP || insn->patched_target))
		add_insn(next, code__next(code, insn));
	return leaves;
}

void code__propagate_by_way(const struct code *code, const struct insn *start,
			    const uint64_t *initial, size_t words, code_step *step,
			    void (*cross)(void *context, const struct insn *from,
					  const struct insn *to, uint64_t *bits),
			    void *context)
{
	g_autofree uint64_t *before = g_new0(uint64_t, code->count * words);
	g_autofree uint64_t *bits = g_memdup2(initial, words * sizeof(*bits));
	g_autofree uint64_t *crossed = g_new(uint64_t, words);
	g_autofree bool *reached = g_new0(bool, code->count);
	g_autoptr(GPtrArray) pending = g_ptr_array_new(), next = g_ptr_array_new();
	const struct insn *from = NULL;

	for (add_insn(next, start);;) {
		while (next->len) {
			const struct insn *to = g_ptr_array_steal_index(next, next->len - 1);
			size_t index = to - code->insns;
			const uint64_t *arriving = bits;
			bool changed = !reached[index];

			if (cross && from) {
				arriving = memcpy(crossed, bits, words * sizeof(*bits));
				cross(context, from, to, crossed);
			}
			reached[index] = true;
			for (size_t i = 0; i < words; i++) {
				changed |= arriving[i] & ~before[index * words + i];
				before[index * words + i] |= arriving[i];
			}
			add_insn(pending, changed ? to : NULL);
		}
		if (!pending->len)
			return;
		from = g_ptr_array_steal_index(pending, pending->len - 1);
		memcpy(bits, before + (from - code->insns) * words, words * sizeof(*bits));
		step(context, from, add_successors(code, from, next), bits);
	}
}

void code__propagate(const struct code *code, const struct insn *start, const uint64_t *initial,
		     size_t words, code_step *step, void *context)
{
	code__propagate_by_way(code, start, initial, words, step, NULL, context);
}
