/* Turns a symbol and an offset into a file, a line and the chain of inlined calls. */
#include <dwarf.h>
#include <errno.h>
#include <string.h>

#include "locate/debuginfo/debuginfo_private.h"
#include "util/error.h"
#include "util/json.h"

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
static void step_out(struct position *position, Dwarf_Die *die, struct frame *frame)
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
	const struct frame *frame = &g_array_index(position->frames, struct frame, index);

	if (!frame->file)
		return true;
	if (strstr(frame->file, "include/rdma/"))
		return strstr(frame->function, "_is_") ||
		       !returns_int(&g_array_index(position->scopes, Dwarf_Die, frame->scope));
	return strstr(frame->file, "include/linux/") || strstr(frame->file, "include/asm") ||
	       strstr(frame->file, "include/uapi/") || strstr(frame->file, "include/net/");
}

static void find_frames(struct position *position)
{
	Dwarf_Line *line = dwarf_getsrc_die(&position->unit, position->address);
	struct frame frame = { .file = line ? dwarf_linesrc(line, NULL, NULL) : NULL };

	if (line) {
		dwarf_lineno(line, &frame.line);
		dwarf_linecol(line, &frame.column);
	}
	for (frame.scope = position->scopes->len; frame.scope--;) {
		Dwarf_Die *die = &g_array_index(position->scopes, Dwarf_Die, frame.scope);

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
				       g_array_new(false, false, sizeof(struct frame)), 0,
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
	struct frame *frame = &g_array_index(position->frames, struct frame, position->own);
	int declared = 0, best = frame->line, number;
	Dwarf_Lines *lines;
	size_t count;

	if (dwarf_decl_line(&g_array_index(position->scopes, Dwarf_Die, frame->scope), &declared) ||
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
static json_t *file_json(struct position *position, const char *file)
{
	const char *directory = die__text(&position->unit, DW_AT_comp_dir);
	g_autofree char *clean = NULL;

	if (!file)
		return NULL;
	if (directory && g_str_has_prefix(file, directory) && file[strlen(directory)] == '/' &&
	    strchr(file + strlen(directory) + 1, '/'))
		file += strlen(directory) + 1;
	clean = g_canonicalize_filename(file, "/");
	return json__string(clean + (file[0] != '/'));
}

static void put_frame(json_t *object, struct position *position, guint index)
{
	const struct frame *frame = &g_array_index(position->frames, struct frame, index);

	json__put(object, "function", json__string(frame->function));
	if (!frame->file || frame->line <= 0)
		return;
	json__put(object, "file", file_json(position, frame->file));
	json__put(object, "line", json_integer(frame->line));
}

static int add_lines(json_t *check, const char *debug_dir)
{
	const char *module = json__text(check, "module", ""),
		   *id = json__text(check, "build_id", "");
	const char *symbol = json__text(check, "symbol", "");
	struct debuginfo *info = debuginfo__find(module, id, NULL, debug_dir);
	struct position position;
	Dwarf_Addr address;
	json_t *inlined;

	if (!info)
		return fail(
			-ENOENT,
			"no debug info for %s with build id %s (install the kernel's debug package, or give --debug-dir)",
			module, id);
	if (!debuginfo__symbol(info, symbol, json__number(check, "symbol_size", 0), &address) ||
	    !position__find(&position, info, address + json__number(check, "offset", 0)))
		return fail(-ENOENT, "%s has no lines for %s", info->path, symbol);

	if (json__flag(check, "branchless"))
		move_to_statement(&position);
	json__put(check, "source", position__source(&position, info, debug_dir));
	put_frame(check, &position, position.own);
	inlined = position.frames->len > 1 ? json_array() : NULL;
	for (guint i = 0; inlined && i < position.frames->len; i++) {
		json_t *frame = json_object();

		put_frame(frame, &position, i);
		json_array_append_new(inlined, frame);
	}
	json__put(check, "inlined", inlined);

	position__clear(&position);
	return 0;
}

int debuginfo__add_lines(json_t *notes, const char *debug_dir)
{
	json_t *check = json__at(notes, "check"), *caller;
	size_t i;

	if (!json_is_object(check))
		return 0;
	/* A caller's lines are a bonus, and its module may have no debug info. */
	json_array_foreach(json__at(check, "callers"), i, caller)
		if (i < MAX_CALLERS)
			add_lines(caller, debug_dir);
	return add_lines(check, debug_dir);
}
