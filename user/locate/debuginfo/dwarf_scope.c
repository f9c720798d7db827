/* Lists the variables in scope at an instruction, and reads where DWARF says that they are. */
#include <dwarf.h>

#include "locate/debuginfo/debuginfo_private.h"

struct scope {
	struct debuginfo *info;
	const struct code *code;
	struct position position;
	GArray *variables; /* of Dwarf_Die */
	bool frame_known; /* the frame base is the stack pointer before the call */
	Dwarf_Addr hot, cold, bias;
};

static Dwarf_Addr address_of(const struct scope *scope, const struct insn *insn)
{
	const struct symbol *part = code__part(scope->code, insn);

	return (part->hot ? scope->cold : scope->hot) + (insn->address - part->address);
}

static bool has_frame_base(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *base;
	size_t count;

	return !dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &attribute), &base,
				  &count) &&
	       count == 1 && base->atom == DW_OP_call_frame_cfa;
}

/* Names that start with an underscore are the temporaries of macros. */
static void add_variables(struct scope *scope, Dwarf_Die *block)
{
	Dwarf_Die child;

	for_each_child(block, &child) {
		int tag = dwarf_tag(&child);
		const char *name = die__text(&child, DW_AT_name);

		if ((tag == DW_TAG_variable || tag == DW_TAG_formal_parameter) && name &&
		    name[0] != '_')
			g_array_append_val(scope->variables, child);
	}
}

struct scope *scope__new(struct debuginfo *info, const struct code *code, const struct insn *insn)
{
	const struct symbol *hot = code->function, *cold = hot->cold;
	struct scope scope = { .info = info, .code = code };
	struct position *position = &scope.position;
	guint end;

	if (!debuginfo__symbol(info, hot->name, hot->size, &scope.hot) ||
	    (cold && !debuginfo__symbol(info, cold->name, cold->size, &scope.cold)) ||
	    !position__find(position, info, address_of(&scope, insn)))
		return NULL;
	dwfl_module_getdwarf(info->module, &scope.bias);
	scope.frame_known = has_frame_base(position__scope(position, 0));
	scope.variables = g_array_new(false, false, sizeof(Dwarf_Die));
	end = position->own ? position__frame(position, position->own - 1)->scope :
			      position->scopes->len;
	while (end--)
		add_variables(&scope, position__scope(position, end));
	return g_memdup2(&scope, sizeof(scope));
}

void scope__free(struct scope *scope)
{
	if (!scope)
		return;
	position__clear(&scope->position);
	g_array_unref(scope->variables);
	g_free(scope);
}

size_t scope__count(const struct scope *scope)
{
	return scope->variables->len;
}

struct type scope__type(struct scope *scope, size_t index)
{
	return debuginfo__type_of(scope->info, &g_array_index(scope->variables, Dwarf_Die, index));
}

static bool read_place(const struct scope *scope, const Dwarf_Op *ops, size_t count,
		       struct variable *variable)
{
	const struct arch *arch = scope->code->arch;
	unsigned atom = ops[0].atom, number;

	variable->offset = (int64_t)ops[0].number;
	if (count == 1 && atom == DW_OP_fbreg) {
		variable->place = VARIABLE_IN_FRAME;
		variable->offset += arch->call_frame_offset;
		return scope->frame_known;
	}
	if (count == 1 && atom >= DW_OP_reg0 && atom <= DW_OP_reg31) {
		number = atom - DW_OP_reg0;
		variable->offset = 0;
	} else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31 &&
		   (count == 1 || (count == 2 && ops[1].atom == DW_OP_stack_value))) {
		number = atom - DW_OP_breg0;
	} else {
		return false;
	}
	if (number >= (unsigned)arch->register_count)
		return false;
	variable->place =
		count == 1 && atom >= DW_OP_breg0 ? VARIABLE_AT_REGISTER : VARIABLE_IN_REGISTER;
	variable->number = number;
	return true;
}

bool scope__locate(struct scope *scope, size_t index, const struct insn *insn,
		   struct variable *variable)
{
	Dwarf_Die *die = &g_array_index(scope->variables, Dwarf_Die, index);
	Dwarf_Attribute location;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_attr(die, DW_AT_location, &location) ||
	    dwarf_getlocation_addr(&location, address_of(scope, insn) - scope->bias, &ops, &count,
				   1) != 1 ||
	    !count || !read_place(scope, ops, count, variable))
		return false;
	/* Without a list, a register is good only inside the variable's own block. */
	if (variable->place == VARIABLE_IN_REGISTER &&
	    dwarf_whatform(&location) == DW_FORM_exprloc &&
	    dwarf_tag(die) != DW_TAG_formal_parameter)
		return false;
	variable->name = die__text(die, DW_AT_name);
	variable->type = scope__type(scope, index);
	return true;
}

struct type scope__find_global(struct scope *scope, const char *name)
{
	Dwarf_Die child;

	for_each_child(&scope->position.unit, &child) {
		int tag = dwarf_tag(&child);

		/* A clone's entry points to the original's, which alone has every parameter. */
		if ((tag == DW_TAG_subprogram || tag == DW_TAG_variable) &&
		    !dwarf_hasattr(&child, DW_AT_abstract_origin) &&
		    !g_strcmp0(dwarf_diename(&child), name))
			return debuginfo__type_of(scope->info, &child);
	}
	return (struct type){};
}
