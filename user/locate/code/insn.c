/* Decodes whole functions and finds the way around in them, on any instruction set. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "locate/binary/image_private.h"
#include "locate/code/insn_private.h"
#include "util/error.h"

#define MAX_TABLE_ENTRIES 1024
#define MAX_INSN_SIZE 15
#define LOOK_BACK 8

static int decode_part(const struct symbol *part, GArray *insns, bool *traceable)
{
	g_autofree uint8_t *bytes = g_malloc(part->size);

	if (!image__read(part->image, part->address, bytes, part->size))
		return fail(-EIO,
			    "cannot read the code of %s: no file of %s has the loaded build id, "
			    "and /proc/kcore is not readable",
			    part->name, image__name(part->image));
	*traceable |= insn__decode(part, bytes, insns);
	return 0;
}

/* An entry of __jump_table holds its place and its label, each relative to itself. */
static void mark_static_keys(struct code *code)
{
	const struct image *image = code->function->image;
	const struct section *table = image__section(image, "__jump_table");
	struct {
		int32_t place, label;
		int64_t key;
	} entry;

	for (uint64_t at = table ? table->address : 0;
	     table && at < table->address + table->size &&
	     image__read(image, at, &entry, sizeof(entry));
	     at += sizeof(entry)) {
		struct insn *insn = (struct insn *)code__at(code, at + entry.place);

		if (insn)
			insn->patched_target = at + sizeof(entry.place) + entry.label;
	}
}

int code__decode(struct code **code, const struct symbol *symbol)
{
	const struct symbol *function = symbol__function(symbol);
	const struct symbol *parts[] = { function, function->cold };
	g_autoptr(GArray) insns = g_array_new(FALSE, FALSE, sizeof(struct insn));
	bool traceable = false;
	int err;

	if (!insn__abi())
		return fail(-EOPNOTSUPP, "only x86-64 instructions are understood, so nothing "
					 "inside a function can be located");
	if (function->kind != SYMBOL_FUNCTION)
		return fail(-EINVAL, "%s is not a function of %s", function->name,
			    image__name(function->image));
	if (function->cold && function->cold->address < function->address) {
		parts[0] = function->cold;
		parts[1] = function;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(parts) && parts[i]; i++) {
		err = decode_part(parts[i], insns, &traceable);
		if (err)
			return err;
	}
	*code = g_malloc(sizeof(**code) + insns->len * sizeof(struct insn));
	**code = (struct code){ .function = function, .traceable = traceable, .count = insns->len };
	if (insns->len)
		memcpy((*code)->insns, insns->data, insns->len * sizeof(struct insn));
	mark_static_keys(*code);
	return 0;
}

static int compare_address(const void *key, const void *element)
{
	uint64_t address = *(const uint64_t *)key;
	const struct insn *insn = element;

	return address < insn->address ? -1 : address > insn->address;
}

const struct insn *code__at(const struct code *code, uint64_t address)
{
	return bsearch(&address, code->insns, code->count, sizeof(struct insn), compare_address);
}

const struct insn *code__call_before(const struct code *code, uint64_t address)
{
	const struct insn *insn = NULL;

	for (int back = 1; back <= MAX_INSN_SIZE && !insn; back++)
		insn = code__at(code, address - back);
	return insn && insn->operation == OP_CALL ? insn : NULL;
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
	const struct symbol *callee = image__symbol_at(code->function->image, call->target);

	return callee && g_strv_contains(names, callee->name);
}

const struct insn *code__next(const struct code *code, const struct insn *insn)
{
	const struct insn *next = insn + 1;

	if (next == code->insns + code->count || next->address != insn->address + insn->size)
		return NULL;
	return insn->operation == OP_CALL && insn->target && never_returns(code, insn) ? NULL :
											 next;
}

static bool is_table_entry(const struct insn_operand *operand)
{
	return operand->kind == OPERAND_MEMORY && operand->base == REGISTER_NONE &&
	       operand->index != REGISTER_NONE && operand->scale == sizeof(uint64_t);
}

/* The kernel is not position independent: a table holds addresses, and is indexed in one step. */
static const struct insn_operand *find_table(const struct code *code, const struct insn *jump)
{
	const struct insn_operand *through = &jump->operands[0];

	if (through->kind != OPERAND_REGISTER)
		return is_table_entry(through) ? through : NULL;
	for (const struct insn *at = jump; at-- > code->insns && jump - at <= LOOK_BACK;) {
		if (at->writes & 1u << through->base)
			return at->operation == OP_MOVE && is_table_entry(&at->operands[1]) ?
				       &at->operands[1] :
				       NULL;
	}
	return NULL;
}

/* Tables lie back to back, so only the range check before the jump tells where one ends. */
static uint64_t table_length(const struct code *code, const struct insn *jump)
{
	for (const struct insn *at = jump; at-- > code->insns && jump - at <= LOOK_BACK;) {
		if (at->operation == OP_COMPARE && at->operands[1].kind == OPERAND_IMMEDIATE)
			return MIN((uint64_t)at->operands[1].value + 1, MAX_TABLE_ENTRIES);
	}
	return MAX_TABLE_ENTRIES;
}

GPtrArray *code__jump_table(const struct code *code, const struct insn *jump)
{
	const struct insn_operand *table = jump->target ? NULL : find_table(code, jump);
	uint64_t length = table ? table_length(code, jump) : 0, address;
	GPtrArray *targets = g_ptr_array_new();

	for (uint64_t i = 0; i < length; i++) {
		const struct insn *target = NULL;

		if (image__read(code->function->image, table->value + i * sizeof(address), &address,
				sizeof(address)))
			target = code__at(code, address);
		if (!target)
			break;
		g_ptr_array_add(targets, (gpointer)target);
	}
	return targets;
}

static void add_insn(GPtrArray *insns, const struct insn *insn)
{
	if (insn)
		g_ptr_array_add(insns, (gpointer)insn);
}

GPtrArray *code__successors(const struct code *code, const struct insn *insn, bool *leaves)
{
	bool jumps = insn->operation == OP_JUMP || insn->operation == OP_BRANCH;
	GPtrArray *next = jumps ? code__jump_table(code, insn) : g_ptr_array_new();

	if (jumps)
		add_insn(next, code__at(code, insn->target));
	*leaves = jumps && !next->len;
	if (!jumps && insn->patched_target)
		add_insn(next, code__at(code, insn->patched_target));
	if (insn->operation != OP_RETURN && (insn->operation != OP_JUMP || insn->patched_target))
		add_insn(next, code__next(code, insn));
	return next;
}
