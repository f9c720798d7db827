/*
 * Converts DWARF types to BTF on demand, so that one set of code names members. BTF is written in
 * the order of its ids, so a type gets its id when first referred to, and waits in a queue.
 */
#include <bpf/btf.h>
#include <dwarf.h>

#include "locate/debuginfo/debuginfo_private.h"

struct converter {
	struct debuginfo *info;
	GArray *queue; /* of Dwarf_Die */
	uint32_t first_id; /* of the queue's head */
};

static bool number(Dwarf_Die *die, unsigned attribute, Dwarf_Word *value)
{
	Dwarf_Attribute found;

	return !dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), value);
}

static uint32_t id_of(struct converter *converter, Dwarf_Die *die)
{
	GHashTable *ids = converter->info->type_ids;
	uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(ids, die->addr));

	if (!id) {
		id = converter->first_id + converter->queue->len;
		g_array_append_vals(converter->queue, die, 1);
		g_hash_table_insert(ids, die->addr, GUINT_TO_POINTER(id));
	}
	return id;
}

static bool type_entry(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
	       !dwarf_peel_type(type, type);
}

/* The id of the type of @die, without typedefs and qualifiers; 0 for void. */
static uint32_t type_id(struct converter *converter, Dwarf_Die *die)
{
	Dwarf_Die type;

	return type_entry(die, &type) ? id_of(converter, &type) : 0;
}

static void add_member(struct converter *converter, Dwarf_Die *member)
{
	Dwarf_Word offset = 0, bits = 0, from_top;

	if (!number(member, DW_AT_data_bit_offset, &offset) &&
	    number(member, DW_AT_data_member_location, &offset))
		offset *= 8;
	number(member, DW_AT_bit_size, &bits);
	/* Before DWARF 5, a bit field is counted from the top of its storage unit. */
	if (number(member, DW_AT_bit_offset, &from_top))
		offset += 8 * dwarf_bytesize(member) - from_top - bits;
	btf__add_field(converter->info->btf, dwarf_diename(member), type_id(converter, member),
		       offset, bits);
}

static void add_composite(struct converter *converter, Dwarf_Die *die)
{
	bool is_union = dwarf_tag(die) == DW_TAG_union_type;
	Dwarf_Die member;

	if ((is_union ? btf__add_union : btf__add_struct)(converter->info->btf, dwarf_diename(die),
							  MAX(dwarf_bytesize(die), 0)) < 0)
		return;
	for_each_child(die, &member)
		if (dwarf_tag(&member) == DW_TAG_member)
			add_member(converter, &member);
}

static void add_enum(struct btf *btf, Dwarf_Die *die)
{
	Dwarf_Word value;
	Dwarf_Die child;

	if (btf__add_enum(btf, dwarf_diename(die), dwarf_bytesize(die)) < 0)
		return;
	for_each_child(die, &child)
		if (number(&child, DW_AT_const_value, &value))
			btf__add_enum_value(btf, dwarf_diename(&child), (int64_t)value);
}

/* An array of several dimensions stays opaque: one index for them all would be no true name. */
static void add_array(struct converter *converter, Dwarf_Die *die)
{
	struct btf *btf = converter->info->btf;
	Dwarf_Word size = 0, each;
	Dwarf_Die element, range;

	dwarf_aggregate_size(die, &size);
	if (!dwarf_child(die, &range) && dwarf_siblingof(&range, &range) &&
	    type_entry(die, &element) && !dwarf_aggregate_size(&element, &each) && each)
		btf__add_array(btf, id_of(converter, &element), id_of(converter, &element),
			       size / each);
	else
		btf__add_struct(btf, NULL, size);
}

static void add_prototype(struct converter *converter, Dwarf_Die *die)
{
	struct btf *btf = converter->info->btf;
	Dwarf_Die child;

	if (btf__add_func_proto(btf, type_id(converter, die)) < 0)
		return;
	for_each_child(die, &child)
		if (dwarf_tag(&child) == DW_TAG_formal_parameter)
			btf__add_func_param(btf, die__text(&child, DW_AT_name),
					    type_id(converter, &child));
}

static void add_integer(struct btf *btf, Dwarf_Die *die)
{
	Dwarf_Word encoding = 0;
	int flags = 0;

	number(die, DW_AT_encoding, &encoding);
	if (encoding == DW_ATE_boolean)
		flags = BTF_INT_BOOL;
	else if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
		flags = BTF_INT_SIGNED;
	btf__add_int(btf, dwarf_diename(die), dwarf_bytesize(die), flags);
}

static void add_type(struct converter *converter, Dwarf_Die *die)
{
	struct btf *btf = converter->info->btf;
	uint32_t count = btf__type_cnt(btf);

	switch (dwarf_tag(die)) {
	case DW_TAG_base_type:
		add_integer(btf, die);
		break;
	case DW_TAG_pointer_type:
		btf__add_ptr(btf, type_id(converter, die));
		break;
	case DW_TAG_structure_type:
	case DW_TAG_union_type:
		add_composite(converter, die);
		break;
	case DW_TAG_enumeration_type:
		add_enum(btf, die);
		break;
	case DW_TAG_array_type:
		add_array(converter, die);
		break;
	case DW_TAG_subprogram:
	case DW_TAG_subroutine_type:
		add_prototype(converter, die);
		break;
	default:
		break;
	}
	/* Whatever it was, it must use up its id. */
	if (btf__type_cnt(btf) == count)
		btf__add_struct(btf, NULL, 0);
}

struct type debuginfo__type_of(struct debuginfo *info, Dwarf_Die *die)
{
	g_autoptr(GArray) queue = g_array_new(false, false, sizeof(Dwarf_Die));
	struct converter converter = { info, queue, btf__type_cnt(info->btf) };
	bool function = dwarf_tag(die) == DW_TAG_subprogram;
	uint32_t id = function ? id_of(&converter, die) : type_id(&converter, die);

	for (guint i = 0; i < queue->len; i++) {
		Dwarf_Die next = g_array_index(queue, Dwarf_Die, i);

		add_type(&converter, &next);
	}
	return (struct type){ info->btf, id };
}
