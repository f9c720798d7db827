/* Makes images of the running kernel's memory: symbols from kallsyms, bytes from kcore. */
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "locate/binary/image_modules.h"
#include "locate/binary/image_private.h"
#include "util/error.h"

/* kallsyms has no sizes, and the last symbol of a region has no neighbour to end it. */
#define MAX_SYMBOL_SIZE 0x10000

static GPtrArray *images; /* the newest last */

static struct image *find_image(const char *name, guint from)
{
	for (guint i = images->len; i-- > from;) {
		if (!strcmp(image__name(images->pdata[i]), name))
			return images->pdata[i];
	}
	return NULL;
}

static bool is_current(const struct image *image)
{
	g_autofree char *build_id = module__build_id(image->name);
	uint64_t text = module__section_address(image->name, ".text");

	return !g_strcmp0(build_id, image->build_id) && text == image->start;
}

/* The image that takes the symbols of @name in a reading that began with @known images, or NULL. */
static struct image *image_to_fill(const char *name, guint known)
{
	struct image *image = find_image(name, known);

	/* These two stand for generated code, which has no file and no functions of interest. */
	if (image || !strcmp(name, "bpf") || g_str_has_prefix(name, "__builtin__"))
		return image;
	image = find_image(name, 0);
	if (image && is_current(image))
		return NULL;
	image = image__new(name, arch__of_host());
	image->build_id = module__build_id(name);
	image->start = module__section_address(name, ".text");
	g_ptr_array_add(images, image);
	return image;
}

/* Gives each symbol its size, and drops the padding before functions, which only ends them. */
static void finish_image(struct image *image)
{
	struct symbol *symbols = (struct symbol *)image->symbols->data;
	guint count = image->symbols->len, kept = 0;

	if (strcmp(image->name, "vmlinux"))
		image__sort(image);
	for (guint i = 0, next = 0; i < count; i++) {
		while (next < count && symbols[next].address <= symbols[i].address)
			next++;
		symbols[i].size = MAX_SYMBOL_SIZE;
		if (next < count)
			symbols[i].size =
				MIN(symbols[next].address - symbols[i].address, MAX_SYMBOL_SIZE);
		if (!g_str_has_prefix(symbols[i].name, "__pfx_"))
			symbols[kept++] = symbols[i];
	}
	g_array_set_size(image->symbols, kept);
	image__tie_cold_parts(image);
}

/* A line is "ADDRESS TYPE NAME", then "\t[MODULE]" unless it is vmlinux's. */
static bool parse_line(char *line, struct symbol *symbol, const char **module)
{
	char *end;

	symbol->address = strtoull(line, &end, 16);
	/* arm64's "$x" and "$d" only mark where code and data begin. */
	if (!symbol->address || !end[0] || !end[1] || !end[2] || end[3] == '$')
		return false;
	symbol->kind = strchr("tTwW", end[1]) ? SYMBOL_FUNCTION : SYMBOL_DATA;
	symbol->global = g_ascii_isupper(end[1]);
	symbol->name = end + 3;
	end += 3 + strcspn(symbol->name, "\t\n");
	*module = "vmlinux";
	if (end[0] == '\t' && end[1] == '[') {
		*module = end + 2;
		end[strcspn(end, "]")] = '\0';
	}
	*end = '\0';
	return true;
}

/* Adds an image for each module that is new since the last reading. */
static void read_kallsyms(void)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	g_autofree char *current = NULL;
	struct image *image = NULL;
	char line[1024];
	guint known;

	images = images ?: g_ptr_array_new();
	known = images->len;
	if (!file)
		return;
	while (fgets_unlocked(line, sizeof(line), file)) {
		struct symbol symbol = { 0 };
		const char *module;

		if (!parse_line(line, &symbol, &module))
			continue;
		if (g_strcmp0(module, current)) {
			g_free(current);
			current = g_strdup(module);
			image = image_to_fill(module, known);
		}
		if (image)
			image__add_symbol(image, symbol);
	}
	fclose(file);
	for (guint i = known; i < images->len; i++)
		finish_image(images->pdata[i]);
}

int memory__image(const char *name, struct image **image)
{
	*image = images ? find_image(name, 0) : NULL;
	if (*image && is_current(*image))
		return 0;
	read_kallsyms();
	*image = find_image(name, 0);
	if (!*image)
		return fail(-ENOENT,
			    "/proc/kallsyms shows no address in %s (run as root, with the sysctl "
			    "kernel.kptr_restrict below 2)",
			    name);
	return 0;
}

const struct symbol *memory__symbol_at(uint64_t address)
{
	const struct symbol *nearest = NULL;

	if (!images)
		read_kallsyms();
	for (guint i = images->len; i--;) {
		const struct symbol *symbol = image__own_symbol_at(images->pdata[i], address);

		if (symbol && (!nearest || symbol->address > nearest->address))
			nearest = symbol;
	}
	return nearest;
}

/* /proc/kcore is an ELF core file whose segments are the kernel's address ranges. */
bool memory__read(uint64_t address, void *buffer, size_t size)
{
	static int fd = -1;
	static Elf *core;
	GElf_Phdr segment;

	if (fd < 0) {
		elf_version(EV_CURRENT);
		fd = open("/proc/kcore", O_RDONLY | O_CLOEXEC);
		core = elf_begin(fd, ELF_C_READ, NULL);
	}
	for (int i = 0; gelf_getphdr(core, i, &segment); i++) {
		uint64_t offset = address - segment.p_vaddr;

		if (segment.p_type == PT_LOAD && offset < segment.p_memsz &&
		    size <= segment.p_memsz - offset)
			return pread(fd, buffer, size, segment.p_offset + offset) == (ssize_t)size;
	}
	return false;
}
