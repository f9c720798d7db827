/* Ties images to the running kernel: picks each module's source, and translates addresses. */
#include <string.h>

#include "locate/binary/image_modules.h"
#include "locate/binary/image_private.h"
#include "locate/binary/types.h"
#include "util/intern.h"

static GHashTable *images; /* by name */
static GPtrArray *replaced; /* images of modules since unloaded, whose symbols may be in use */
static GPtrArray *modules;

static struct image *open_file(const char *name, const char *build_id)
{
	g_auto(GStrv) files = module__files(name);
	struct image *image;

	for (char **file = files; *file; file++) {
		if (image__open(&image, *file))
			continue;
		if (!strcmp(image__build_id(image), build_id) && !strcmp(image->name, name))
			return image;
		image__close(image);
	}
	return NULL;
}

int kernel__image(const char *name, struct image **image)
{
	g_autofree char *build_id = NULL;
	int err;

	if (!images)
		kernel__refresh();
	*image = g_hash_table_lookup(images, name);
	if (*image)
		return 0;
	if (strcmp(name, "vmlinux") && (build_id = module__build_id(name)))
		*image = open_file(name, build_id);
	if (!*image && (err = memory__image(name, image)))
		return err;
	g_hash_table_insert(images, (*image)->name, *image);
	return 0;
}

static gboolean was_unloaded(gpointer name, gpointer image, gpointer earlier)
{
	const struct module *then = modules__find(earlier, name),
			    *now = modules__find(modules, name);
	g_autofree char *build_id = module__build_id(name);

	if (!strcmp(name, "vmlinux") || (then && now && then->address == now->address &&
					 !strcmp(build_id ?: "", image__build_id(image))))
		return FALSE;
	kernel__forget_btf(name);
	g_ptr_array_add(replaced, image);
	return TRUE;
}

void kernel__refresh(void)
{
	g_autoptr(GPtrArray) earlier = modules;

	modules = modules__list();
	for_each_pointer(const struct module, then, earlier) {
		const struct module *now = modules__find(modules, then->name);

		if (!now || now->address != then->address)
			kernel__forget_btf(then->name);
	}
	if (earlier) {
		g_hash_table_foreach_remove(images, was_unloaded, earlier);
		return;
	}
	images = g_hash_table_new(g_str_hash, g_str_equal);
	replaced = g_ptr_array_new();
}

static uint64_t loaded_at(const struct image *image, struct section *section)
{
	if (!section->looked_up)
		section->loaded_at = module__section_address(image->name, section->name);
	section->looked_up = true;
	return section->loaded_at;
}

uint64_t kernel__address(const struct symbol *symbol)
{
	struct section *section;

	symbol = kernel__definition(symbol);
	if (!symbol || !symbol->image->path)
		return symbol ? symbol->address : 0;
	section = symbol__section(symbol);
	if (!section || !loaded_at(symbol->image, section))
		return 0;
	return section->loaded_at + (symbol->address - section->address);
}

/* It is the module whose code starts closest below. vmlinux may lie above the modules. */
const char *kernel__module_at(uint64_t address)
{
	const struct module *nearest = NULL;

	if (!images)
		kernel__refresh();
	for_each_pointer(const struct module, module, modules)
		if (module->address && address - module->address < module->size &&
		    (!nearest || module->address > nearest->address))
			nearest = module;
	return nearest ? intern(nearest->name) : "vmlinux";
}

static const struct symbol *code_in_file(struct image *image, uint64_t address)
{
	for_each_element(struct section, section, image->sections) {
		/* Init code is freed after loading, and its addresses are used again. */
		if (!section->code || g_str_has_prefix(section->name, ".init") ||
		    address - loaded_at(image, section) >= section->size)
			continue;
		return image__symbol_at(image, section->address + address - section->loaded_at);
	}
	return NULL;
}

/* Reading kallsyms takes seconds under emulation, so an address in a module's code avoids it. */
const struct symbol *kernel__symbol_at(uint64_t address, uint64_t *offset)
{
	const struct symbol *symbol = NULL;
	struct image *image;

	if (!kernel__image(kernel__module_at(address), &image) && image->path)
		symbol = code_in_file(image, address);
	symbol = symbol ?: memory__symbol_at(address);
	if (symbol)
		*offset = address - kernel__address(symbol);
	return symbol;
}

const struct symbol *kernel__function(const struct frame *frame)
{
	const struct symbol *symbol;
	struct image *image;

	if (!frame->module || !frame->symbol || kernel__image(frame->module, &image))
		return NULL;
	symbol = image__symbol(image, frame->symbol);
	for (unsigned i = 0; symbol && i < frame->ordinal; i++)
		symbol = symbol->namesake;
	return symbol && symbol->kind == SYMBOL_FUNCTION ? symbol__function(symbol) : NULL;
}

const struct symbol *kernel__definition(const struct symbol *symbol)
{
	const struct symbol *definition;
	struct image *image;

	if (symbol->kind != SYMBOL_IMPORT)
		return symbol;
	if (!images)
		kernel__refresh();
	for_each_pointer(const struct module, module, modules) {
		if (!module__is_held_by(module, symbol->image->name) ||
		    kernel__image(module->name, &image))
			continue;
		definition = image__export(image, symbol->name);
		if (definition)
			return definition;
	}
	return kernel__image("vmlinux", &image) ? NULL : image__export(image, symbol->name);
}
