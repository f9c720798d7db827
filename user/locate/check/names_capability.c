/* Names the capabilities that devices and ports keep as bits of plain words, which have no types.
 */
#include "drivers/driver.h"
#include "locate/check/names_private.h"

/* The macros RDMA_CORE_CAP_* of rdma/ib_verbs.h, as what they say of a port. */
static const struct {
	uint64_t bit;
	const char *meaning;
} port_kinds[] = {
	{ 0x1, "one that takes management datagrams" },
	{ 0x2, "one with a subnet management interface" },
	{ 0x4, "one that uses InfiniBand's CM" },
	{ 0x8, "one that uses iWARP's CM" },
	{ 0x10, "one with a subnet administrator" },
	{ 0x20, "Omni-Path" },
	{ 0x1000, "one that takes AF_IB addresses" },
	{ 0x2000, "addressed by Ethernet" },
	{ 0x4000, "addressed as Omni-Path" },
	{ 0x8000, "one that requires a GRH" },
	{ 0x100000, "InfiniBand" },
	{ 0x200000, "RoCE v1" },
	{ 0x400000, "iWARP" },
	{ 0x800000, "RoCE v2" },
	{ 0xa00000, "RoCE" },
	{ 0xb00000, "InfiniBand or RoCE" },
	{ 0x1000000, "one that takes raw packets" },
	{ 0x2000000, "usNIC" },
};

const char *name__port_kind(const struct name *name, uint64_t bits)
{
	for (size_t i = 0; i < G_N_ELEMENTS(port_kinds); i++)
		if (bits == port_kinds[i].bit && !g_strcmp0(name->field, "core_cap_flags"))
			return port_kinds[i].meaning;
	return NULL;
}

/* The enum has the member's name. Each module's BTF has only the enums that it uses. */
const char *name__device_flag(const struct name *name, uint64_t bit)
{
	g_autofree char *tag = g_strconcat("ib_", name->field, NULL);

	return type__enumerator(type__of_enum("ib_core", tag), bit) ?:
		       type__enumerator(type__of_enum("ib_uverbs", tag), bit);
}

bool name__holds_capabilities(const struct name *name)
{
	return name->field && g_regex_match_simple("caps?(_|\\.|->)flags\\w*$", name->text, 0, 0);
}

/* In a firmware's layout a byte stands for a bit, and the highest bit of each byte comes first. */
static const char *field_at(struct type layout, int64_t offset, unsigned bit)
{
	g_autoptr(GString) path = g_string_new(NULL);
	struct member member;

	return type__find_member(layout, (struct access){ 8 * (8 * offset + (bit ^ 7)), 8 }, path,
				 &member) ?
		       member.name :
		       NULL;
}

static struct type layout_of(const struct image *image, const char *pointer)
{
	for_each_driver(driver)
		for (const struct capability_page *page = driver->capability_pages;
		     page && page->pointer; page++)
			if (g_str_has_suffix(pointer, page->pointer))
				return type__of_struct(image__name(image), page->layout);
	return (struct type){};
}

bool names__of_capability(struct names *names, struct expr *expr, uint64_t mask, struct name *name)
{
	/* Where a shift needs no mask, the compiler lets the bits of the fields above through. */
	uint64_t bits = mask == UINT64_MAX ? 1 : mask;
	struct expr *load = expr__bits_of_load(expr, &mask);
	const char *field = NULL;
	struct type layout;
	struct name word;
	int64_t offset;

	if (!load || !names__of_bits(names, load, mask & -mask, &word) || word.bits != 32 ||
	    !g_regex_match_simple("\\bcaps\\b.*\\[\\d+].*\\[\\d+]$", word.text, 0, 0))
		return false;
	layout = layout_of(names->path->code->function->image,
			   names__of(names, expr__split(load->a, &offset)).text);
	expr__bits_of_load(expr, &bits);
	if (bits && field_at(layout, offset, __builtin_ctzll(bits)) ==
			    field_at(layout, offset, 63 - __builtin_clzll(bits)))
		field = field_at(layout, offset, __builtin_ctzll(bits));
	*name = (struct name){ .text = field ? names__format(names, "caps.%s", field) :
					       "a capability of unknown name",
			       .unknown = !field,
			       .capability = true };
	return true;
}
