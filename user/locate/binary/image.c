/* Looks up symbols and bytes in an image, wherever it came from. */
#include <string.h>

#include "locate/binary/image_private.h"
#include "util/intern.h"

struct image *image__new(const char *name, const struct arch *arch)
{
	struct image *image = g_new0(struct image, 1);

	image->name = g_strdup(name);
	image->arch = arch;
	image->symbols = g_array_new(FALSE, FALSE, sizeof(struct symbol));
	image->sections = g_array_new(FALSE, TRUE, sizeof(struct section));
	image->strings = g_string_chunk_new(1 << 16);
	image->by_name = g_hash_table_new(g_str_hash, g_str_equal);
	return image;
}

void image__close(struct image *image)
{
	if (!image)
		return;
	g_hash_table_unref(image->by_name);
	g_string_chunk_free(image->strings);
	g_array_unref(image->sections);
	g_array_unref(image->symbols);
	g_free(image->bytes);
	g_free(image->path);
	g_free(image->build_id);
	g_free(image->name);
	g_free(image);
}

void image__add_symbol(struct image *image, struct symbol symbol)
{
	symbol.name = g_string_chunk_insert(image->strings, symbol.name);
	symbol.image = image;
	g_array_append_val(image->symbols, symbol);
}

static int by_address(gconstpointer left, gconstpointer right)
{
	const struct symbol *a = left, *b = right;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	/* Of aliases, lookups find the last: let that be the largest, and an exported one. */
	if (a->size != b->size)
		return a->size < b->size ? -1 : 1;
	return a->global - b->global;
}

static bool jumps_to(const struct symbol *hot, const struct symbol *cold)
{
	g_autoptr(GArray) insns = g_array_new(false, false, sizeof(struct insn));

	symbol__decode(hot, insns);
	for_each_element(const struct insn, insn, insns)
		if (insn->target - cold->address < cold->size)
			return true;
	return false;
}

/* @suffix is the ".cold" in the name of @cold. Of several functions, its own jumps to it. */
static void tie_cold_part(struct symbol *cold, const char *suffix)
{
	g_autofree char *name = g_strndup(cold->name, suffix - cold->name);
	const struct symbol *first = image__symbol(cold->image, name);
	unsigned functions = 0;

	for (const struct symbol *hot = first; hot; hot = hot->namesake)
		functions += hot->kind == SYMBOL_FUNCTION;
	for (const struct symbol *hot = first; hot && !cold->hot; hot = hot->namesake) {
		if (hot->kind == SYMBOL_FUNCTION && !hot->cold &&
		    (functions == 1 || jumps_to(hot, cold))) {
			((struct symbol *)hot)->cold = cold;
			cold->hot = hot;
		}
	}
}

void image__tie_cold_parts(struct image *image)
{
	for_each_element(struct symbol, symbol, image->symbols)
		if (symbol->kind == SYMBOL_FUNCTION && strstr(symbol->name, ".cold"))
			tie_cold_part(symbol, strstr(symbol->name, ".cold"));
}

void image__sort(struct image *image)
{
	g_array_sort(image->symbols, by_address);
}

const char *image__name(const struct image *image)
{
	return image->name;
}

const struct arch *image__arch(const struct image *image)
{
	return image->arch;
}

const char *image__build_id(const struct image *image)
{
	return image->build_id ?: "";
}

const char *image__path(const struct image *image)
{
	return image->path;
}

const struct symbol *image__symbols(const struct image *image, size_t *count)
{
	*count = image->symbols->len;
	return (const struct symbol *)image->symbols->data;
}

/* The first look-up fills the table, and links the namesakes. */
const struct symbol *image__symbol(const struct image *image, const char *name)
{
	for (guint i = g_hash_table_size(image->by_name) ? 0 : image->symbols->len; i--;) {
		struct symbol *symbol = &g_array_index(image->symbols, struct symbol, i);

		symbol->namesake = g_hash_table_lookup(image->by_name, symbol->name);
		g_hash_table_insert(image->by_name, (gpointer)symbol->name, symbol);
	}
	return g_hash_table_lookup(image->by_name, name);
}

const struct symbol *image__export(const struct image *image, const char *name)
{
	const struct symbol *symbol = image__symbol(image, name);

	while (symbol && !symbol->global)
		symbol = symbol->namesake;
	return symbol;
}

const struct symbol *image__own_symbol_at(const struct image *image, uint64_t address)
{
	size_t low = 0, high;
	const struct symbol *symbols = image__symbols(image, &high);

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (symbols[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || address - symbols[low - 1].address >= symbols[low - 1].size)
		return NULL;
	return &symbols[low - 1];
}

const struct symbol *image__symbol_at(const struct image *image, uint64_t address)
{
	const struct symbol *symbol = image__own_symbol_at(image, address);

	return symbol || image->path ? symbol : memory__symbol_at(address);
}

bool image__read(const struct image *image, uint64_t address, void *buffer, size_t size)
{
	uint64_t offset = address - image->start;

	if (!image->path)
		return memory__read(address, buffer, size);
	if (offset > image->size || size > image->size - offset)
		return false;
	memcpy(buffer, image->bytes + offset, size);
	return true;
}

bool symbol__decode(const struct symbol *symbol, GArray *insns)
{
	const struct arch *arch = symbol->image->arch;
	g_autofree uint8_t *bytes = g_malloc(symbol->size);

	if (!arch->decode || !image__read(symbol->image, symbol->address, bytes, symbol->size))
		return false;
	arch->decode(bytes, symbol->size, symbol->address, insns);
	return true;
}

const char *symbol__source_name(const struct symbol *symbol)
{
	g_autofree char *name = g_strndup(symbol->name, strcspn(symbol->name, "."));

	return intern(name);
}

struct frame symbol__frame(const struct symbol *symbol, uint64_t offset)
{
	struct frame frame = { .function = symbol__source_name(symbol),
			       .module = intern(symbol->image->name),
			       .symbol = intern(symbol->name),
			       .offset = offset };

	for (const struct symbol *other = image__symbol(symbol->image, symbol->name);
	     other && other < symbol; other = other->namesake)
		frame.ordinal++;
	return frame;
}

const struct section *image__section(const struct image *image, const char *name)
{
	for_each_element(struct section, section, image->sections)
		if (!g_strcmp0(section->name, name))
			return section;
	return NULL;
}

bool image__has_orc(const struct image *image)
{
	return image__section(image, ".orc_unwind");
}

struct section *symbol__section(const struct symbol *symbol)
{
	for_each_element(struct section, section, symbol->image->sections)
		if (symbol->address - section->address < section->size)
			return section;
	return NULL;
}
