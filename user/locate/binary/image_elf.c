/* Loads a module's file as the kernel would: lays out its sections and relocates them. */
#include <elfutils/libdwelf.h>
#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zstd.h>

#include "locate/binary/image_private.h"
#include "util/build_id.h"
#include "util/error.h"

#define MAX_SECTIONS_SIZE (256u << 20)

/* The largest modules have about 600 MiB with their debug information. */
#define MAX_UNPACKED (1u << 30)

/* Code reaches into imported structs, so each import is given room. */
#define IMPORT_SIZE 0x10000

struct loader {
	struct image *image;
	Elf *elf;
	size_t symbol_count;
	uint64_t *symbol_addresses; /* by index in the symbol table */
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Elf, elf_end)

/* The loaded section with this ELF index, or NULL. */
static struct section *section_at(const struct image *image, size_t index)
{
	struct section *section;

	if (index >= image->sections->len)
		return NULL;
	section = &g_array_index(image->sections, struct section, index);
	return section->address ? section : NULL;
}

/* The unwinder's and the patcher's tables hold most relocations, and nothing reads them here. */
static bool is_needed(const GElf_Shdr *header, const char *name)
{
	return name && (header->sh_flags & SHF_ALLOC) && strcmp(name, ".orc_unwind_ip") &&
	       !g_str_has_suffix(name, "_sites");
}

static int lay_out(struct loader *loader)
{
	struct image *image = loader->image;
	size_t count, names;
	GElf_Shdr header;

	if (elf_getshdrnum(loader->elf, &count) || elf_getshdrstrndx(loader->elf, &names))
		return -ENOEXEC;
	g_array_set_size(image->sections, count);
	image->start = image->arch->sections_start;
	for (size_t i = 1; i < count; i++) {
		const char *name;

		if (!gelf_getshdr(elf_getscn(loader->elf, i), &header))
			return -ENOEXEC;
		name = elf_strptr(loader->elf, names, header.sh_name);
		if (!is_needed(&header, name))
			continue;
		if (header.sh_size > MAX_SECTIONS_SIZE || image->size > MAX_SECTIONS_SIZE)
			return -ENOEXEC;
		g_array_index(image->sections, struct section, i) = (struct section){
			.name = g_string_chunk_insert(image->strings, name),
			.address = image->start + image->size,
			.size = header.sh_size,
			.code = header.sh_flags & SHF_EXECINSTR,
		};
		image->size += (header.sh_size + 64) & ~63ull;
	}
	image->bytes = g_malloc0(image->size + 1);
	return 0;
}

static void copy_section(struct image *image, const struct section *section, Elf_Scn *scn)
{
	uint8_t *bytes = image->bytes + (section->address - image->start);
	Elf_Data *data = elf_rawdata(scn, NULL);

	if (!data || !data->d_buf || data->d_size != section->size)
		return;
	memcpy(bytes, data->d_buf, data->d_size);
	if (!strcmp(section->name, ".note.gnu.build-id") && !image->build_id)
		image->build_id = build_id__from_notes(bytes, section->size);
	if (strcmp(section->name, ".modinfo"))
		return;
	for (size_t at = 0; at < section->size; at += strlen((char *)bytes + at) + 1) {
		if (g_str_has_prefix((char *)bytes + at, "name=")) {
			g_free(image->name);
			image->name = g_strdup((char *)bytes + at + strlen("name="));
		}
	}
}

static void read_symbols(struct loader *loader, Elf_Data *data, size_t names)
{
	g_autoptr(GHashTable) exports = g_hash_table_new(g_str_hash, g_str_equal);
	uint64_t next_import = loader->image->arch->imports_start;
	GElf_Sym entry;

	loader->symbol_count = data->d_size / sizeof(Elf64_Sym);
	loader->symbol_addresses = g_new0(uint64_t, loader->symbol_count);
	for (size_t i = 1; i < loader->symbol_count && gelf_getsym(data, i, &entry); i++) {
		const struct section *section = section_at(loader->image, entry.st_shndx);
		struct symbol symbol = { .name = elf_strptr(loader->elf, names, entry.st_name) };
		int type = GELF_ST_TYPE(entry.st_info);

		if (!symbol.name)
			continue;
		if (g_str_has_prefix(symbol.name, "__ksymtab_"))
			g_hash_table_add(exports, (char *)symbol.name + strlen("__ksymtab_"));
		if (entry.st_shndx == SHN_UNDEF &&
		    next_import < loader->image->start - IMPORT_SIZE) {
			symbol.kind = SYMBOL_IMPORT;
			symbol.address = next_import;
			symbol.size = IMPORT_SIZE;
			next_import += IMPORT_SIZE;
		} else if (section && entry.st_value <= section->size) {
			symbol.kind = section->code ? SYMBOL_FUNCTION : SYMBOL_DATA;
			symbol.global = GELF_ST_BIND(entry.st_info) != STB_LOCAL;
			symbol.address = section->address + entry.st_value;
			if (type == STT_FUNC || type == STT_OBJECT)
				symbol.size = MIN(entry.st_size, section->size - entry.st_value);
		}
		loader->symbol_addresses[i] = symbol.address;
		if (symbol.size && !g_str_has_prefix(symbol.name, "__pfx_"))
			image__add_symbol(loader->image, symbol);
	}
	for_each_element(struct symbol, symbol, loader->image->symbols)
		symbol->global = symbol->global && g_hash_table_contains(exports, symbol->name);
}

static void relocate(struct loader *loader, const struct section *section, Elf_Data *data)
{
	const struct image *image = loader->image;
	GElf_Rela entry;

	for (int i = 0; image->arch->relocate && gelf_getrela(data, i, &entry); i++) {
		uint64_t place = section->address + entry.r_offset,
			 symbol = GELF_R_SYM(entry.r_info);

		if (symbol < loader->symbol_count && entry.r_offset < section->size)
			image->arch->relocate(GELF_R_TYPE(entry.r_info),
					      loader->symbol_addresses[symbol] + entry.r_addend,
					      place, image->bytes + (place - image->start),
					      section->size - entry.r_offset);
	}
}

static int load(struct loader *loader)
{
	struct image *image = loader->image;
	GElf_Shdr header;
	GElf_Ehdr file;
	Elf_Data *data;

	if (!gelf_getehdr(loader->elf, &file) || file.e_type != ET_REL ||
	    file.e_ident[EI_CLASS] != ELFCLASS64)
		return -ENOEXEC;
	image->arch = arch__of_elf(file.e_machine);
	if (lay_out(loader))
		return -ENOEXEC;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(loader->elf, scn));) {
		const struct section *section = section_at(image, elf_ndxscn(scn));

		if (section)
			copy_section(image, section, scn);
		else if (gelf_getshdr(scn, &header) && header.sh_type == SHT_SYMTAB &&
			 !loader->symbol_addresses && (data = elf_getdata(scn, NULL)))
			read_symbols(loader, data, header.sh_link);
	}
	if (!image->symbols->len)
		return -ENOEXEC;

	for (Elf_Scn *scn = NULL; (scn = elf_nextscn(loader->elf, scn));) {
		if (gelf_getshdr(scn, &header) && header.sh_type == SHT_RELA &&
		    section_at(image, header.sh_info) && (data = elf_getdata(scn, NULL)))
			relocate(loader, section_at(image, header.sh_info), data);
	}
	image__sort(image);
	image__tie_cold_parts(image);
	return 0;
}

static bool unpack_zstd(GMappedFile *file, int out)
{
	ZSTD_inBuffer input = { g_mapped_file_get_contents(file), g_mapped_file_get_length(file) };
	ZSTD_DStream *stream = ZSTD_createDStream();
	size_t left, total = 0;
	char buffer[1 << 16];
	ZSTD_outBuffer output;

	do {
		output = (ZSTD_outBuffer){ buffer, sizeof(buffer) };
		left = ZSTD_decompressStream(stream, &output, &input);
		total += output.pos;
	} while (!ZSTD_isError(left) && total < MAX_UNPACKED &&
		 write(out, buffer, output.pos) > 0 && left);
	ZSTD_freeDStream(stream);
	return !left;
}

/* libdw unpacks xz and gzip, but Debian 12 builds it without zstd. */
int module_file__open(const char *path)
{
	g_autoptr(GMappedFile) packed = NULL;
	int fd;

	if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
		return fail(-ENOENT, "%s: no such file", path);
	if (g_str_has_suffix(path, ".zst"))
		packed = g_mapped_file_new(path, false, NULL);
	fd = packed ? memfd_create("module", MFD_CLOEXEC) : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(-errno, "cannot open %s", path);
	if (!packed || unpack_zstd(packed, fd))
		return fd;
	close(fd);
	return fail(-ENOEXEC, "%s: the compressed data is damaged or too large", path);
}

int image__open(struct image **image, const char *path)
{
	g_autofree char *name = g_path_get_basename(path);
	g_autoptr(Elf) elf = NULL;
	struct loader loader;
	int fd = module_file__open(path), err;

	if (fd < 0)
		return fd;
	elf_version(EV_CURRENT);
	elf = dwelf_elf_begin(fd);
	name[strcspn(name, ".")] = '\0';
	loader = (struct loader){ .image = image__new(g_strdelimit(name, "-", '_'), NULL),
				  .elf = elf };
	loader.image->path = g_strdup(path);
	err = load(&loader);
	close(fd);
	g_free(loader.symbol_addresses);
	if (err) {
		image__close(loader.image);
		return fail(err, "%s: damaged, or not a 64-bit kernel module with symbols", path);
	}
	*image = loader.image;
	return 0;
}
