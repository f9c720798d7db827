/* Turns a symbol and an offset into a file, a line and the chain of inlined calls. */
#include <dwarf.h>
#include <errno.h>
#include <string.h>

#include "locate/debuginfo/debuginfo_private.h"
#include "util/error.h"
#include "util/intern.h"

#define MAX_SCOPES 128
#define MAX_CALLERS 8
#define MAX_STATEMENT_BYTES 64

const char *die__text(Dwarf_Die *die, unsigned attribute)
{
	Dwarf_Attribute found;

	return dwarf_formstring(dwarf_attr_integrate(die, attribute, &found));
}

bool debuginfo__symbol(struct debuginfo *info, const char *name, uint64_t size, Dwarf_Addr *address)
{
	unsigned matches = 0, exact = 0;

	for (int i = 1, count = dwfl_module_getsymtab(info->module); i < count; i++) {
		GElf_Addr at;
		GElf_Sym symbol;
		const char *found =
			dwfl_module_getsym_info(info->module, i, &symbol, &at, NULL, NULL, NULL);

		if (!found || GELF_ST_TYPE(symbol.st_info) != STT_FUNC || !g_str_equal(found, name))
			continue;
		if (!exact || symbol.st_size == size)
			*address = at;
		matches++;
		exact += symbol.st_size == size;
	}
	return matches == 1 || exact == 1;
}

static bool find_child(Dwarf_Die *parent, Dwarf_Addr address, Dwarf_Die *child)
{
	for_each_child(parent, child) {
		int tag = dwarf_tag(child);

		if ((tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
		     tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(child, address) > 0)
			return true;
	}
	return false;
}

/* Moves @frame from inside the inlined call @die to the place of that call. */
static void step_out(struct position *position, Dwarf_Die *die, struct source_frame *frame)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file, line = 0;
	Dwarf_Files *files;

	frame->file = NULL;
	if (!dwarf_formudata(dwarf_attr(die, DW_AT_call_file, &attribute), &file) &&
	    !dwarf_getsrcfiles(&position->unit, &files, NULL))
		frame->file = dwarf_filesrc(files, file, NULL, NULL);
	dwarf_formudata(dwarf_attr(die, DW_AT_call_line, &attribute), &line);
	frame->line = line;
	frame->column = 0;
}

static bool returns_int(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Die type;

	return dwarf_formref_die(dwarf_attr_integrate(function, DW_AT_type, &attribute), &type) &&
	       !g_strcmp0(dwarf_diename(&type), "int");
}

/*
 * IS_ERR(), rdma_is_port_valid() and the like do not say why a call was refused: their caller does.
 * An RDMA helper that returns an errno, as ib_check_mr_access() does, holds checks of its own.
 */
static bool is_general_helper(const struct position *position, guint index)
{
	const struct source_frame *frame = position__frame(position, index);

	if (!frame->file)
		return true;
	if (strstr(frame->file, "include/rdma/"))
		return strstr(frame->function, "_is_") ||
		       !returns_int(position__scope(position, frame->scope));
	return strstr(frame->file, "include/linux/") || strstr(frame->file, "include/asm") ||
	       strstr(frame->file, "include/uapi/") || strstr(frame->file, "include/net/");
}

static void find_frames(struct position *position)
{
	Dwarf_Line *line = dwarf_getsrc_die(&position->unit, position->address);
	struct source_frame frame = { .file = line ? dwarf_linesrc(line, NULL, NULL) : NULL };

	if (line) {
		dwarf_lineno(line, &frame.line);
		dwarf_linecol(line, &frame.column);
	}
	for (frame.scope = position->scopes->len; frame.scope--;) {
		Dwarf_Die *die = position__scope(position, frame.scope);

		if (dwarf_tag(die) == DW_TAG_lexical_block)
			continue;
		frame.function = die__text(die, DW_AT_name) ?: "?";
		g_array_append_val(position->frames, frame);
		step_out(position, die, &frame);
	}
	while (position->own + 1 < position->frames->len &&
	       is_general_helper(position, position->own))
		position->own++;
}

bool position__find(struct position *position, struct debuginfo *info, Dwarf_Addr address)
{
	Dwarf_Die *unit = NULL, scope, child;
	Dwarf_Addr bias;

	while ((unit = dwfl_module_nextcu(info->module, unit, &bias)))
		if (dwarf_haspc(unit, address - bias) > 0)
			break;
	if (!unit)
		return false;
	*position = (struct position){ *unit, g_array_new(false, false, sizeof(Dwarf_Die)),
				       g_array_new(false, false, sizeof(struct source_frame)), 0,
				       address - bias };
	for (scope = *unit;
	     position->scopes->len < MAX_SCOPES && find_child(&scope, address - bias, &child);
	     scope = child)
		g_array_append_val(position->scopes, child);
	find_frames(position);
	if (position->frames->len)
		return true;
	position__clear(position);
	return false;
}

void position__clear(struct position *position)
{
	g_array_unref(position->scopes);
	g_array_unref(position->frames);
}

/*
 * When gcc turns `if (x) return -EINVAL; return 0;` into straight code, it gives the comparison the
 * line of the last return. The last statement that began before it is still the `if`.
 */
static void move_to_statement(struct position *position)
{
	struct source_frame *frame = position__frame(position, position->own);
	int declared = 0, best = frame->line, number;
	Dwarf_Lines *lines;
	size_t count;

	if (dwarf_decl_line(position__scope(position, frame->scope), &declared) ||
	    dwarf_getsrclines(&position->unit, &lines, &count))
		return;
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *line = dwarf_onesrcline(lines, i);
		Dwarf_Addr at = 0;
		bool begins = false;

		dwarf_lineaddr(line, &at);
		dwarf_linebeginstatement(line, &begins);
		if (!begins ||
		    position->address - at + MAX_STATEMENT_BYTES > 2 * MAX_STATEMENT_BYTES ||
		    dwarf_lineno(line, &number) ||
		    g_strcmp0(dwarf_linesrc(line, NULL, NULL), frame->file))
			continue;
		if (number == frame->line)
			return;
		if (at <= position->address && number > declared && number < frame->line)
			best = number;
	}
	frame->line = best;
	frame->column = 0;
}

/* As in the kernel's tree, where the path shows that: a distribution's build directory is noise. */
static const char *tidy_path(struct position *position, const char *file)
{
	const char *directory = die__text(&position->unit, DW_AT_comp_dir);
	g_autofree char *clean = NULL;

	if (directory && g_str_has_prefix(file, directory) && file[strlen(directory)] == '/' &&
	    strchr(file + strlen(directory) + 1, '/'))
		file += strlen(directory) + 1;
	clean = g_canonicalize_filename(file, "/");
	return intern(clean + (file[0] != '/'));
}

static struct source_position position_of(struct position *position, guint index)
{
	const struct source_frame *frame = position__frame(position, index);
	bool placed = frame->file && frame->line > 0;

	return (struct source_position){ intern(frame->function),
					 placed ? tidy_path(position, frame->file) : NULL,
					 placed ? frame->line : 0 };
}

static int add_lines(struct check *check, const char *debug_dir)
{
	const char *module = check->frame.module ?: "", *id = check->frame.build_id ?: "";
	const char *symbol = check->frame.symbol ?: "";
	struct debuginfo *info = debuginfo__find(module, id, NULL, debug_dir);
	struct source_position place;
	struct position position;
	Dwarf_Addr address;

	if (!info)
		return fail(
			-ENOENT,
			"no debug info for %s with build id %s (install the kernel's debug package, or give --debug-dir)",
			module, id);
	if (!debuginfo__symbol(info, symbol, check->frame.symbol_size, &address) ||
	    !position__find(&position, info, address + check->frame.offset))
		return fail(-ENOENT, "%s has no lines for %s", info->path, symbol);

	if (check->branchless)
		move_to_statement(&position);
	position__quote(&position, info, debug_dir, check->source);
	place = position_of(&position, position.own);
	check->frame.function = place.function;
	check->file = place.file;
	check->line = place.line;
	g_array_set_size(check->inlined, position.frames->len > 1 ? position.frames->len : 0);
	for (guint i = 0; i < check->inlined->len; i++)
		g_array_index(check->inlined, struct source_position, i) =
			position_of(&position, i);
	position__clear(&position);
	return 0;
}

int debuginfo__add_lines(struct check *check, const char *debug_dir)
{
	/* A caller's lines are a bonus, and its module may have no debug info. */
	for (guint i = 0; check && i < MIN(check->callers->len, MAX_CALLERS); i++)
		add_lines(check->callers->pdata[i], debug_dir);
	return check ? add_lines(check, debug_dir) : 0;
}

void debuginfo__find_declaration(struct debuginfo *info, const struct symbol *function,
				 struct declaration *declaration, struct type *prototype)
{
	struct position position;
	Dwarf_Addr address;
	Dwarf_Die *die;

	if (!debuginfo__symbol(info, function->name, function->size, &address) ||
	    !position__find(&position, info, address))
		return;
	die = position__scope(&position, 0);
	if (dwarf_decl_file(die) && !dwarf_decl_line(die, &declaration->line))
		declaration->file = tidy_path(&position, dwarf_decl_file(die));
	if (prototype)
		*prototype = debuginfo__type_of(info, die);
	position__clear(&position);
}
