/* What the two sources of images, files and the running kernel, have in common. */
#pragma once

#include "locate/binary/image.h"

struct image {
	char *name;
	const struct arch *arch;
	char *build_id;
	GArray *symbols;
	GHashTable *by_name;
	GStringChunk *strings;

	/* Only for a file. */
	char *path;
	GArray *sections;
	uint64_t start;
	uint64_t size;
	uint8_t *bytes;
};

struct image *image__new(const char *name, const struct arch *arch);

/* Copies @symbol and its name. */
void image__add_symbol(struct image *image, struct symbol symbol);

/* After the last symbol, in this order. */
void image__sort(struct image *image);
void image__tie_cold_parts(struct image *image);

/* The loaded section of a file with this name, or NULL. */
const struct section *image__section(const struct image *image, const char *name);

/* Appends the struct insn of @symbol, as the architecture gives them. False if it cannot. */
bool symbol__decode(const struct symbol *symbol, GArray *insns);

/* As image__symbol_at(), but never another image's. */
const struct symbol *image__own_symbol_at(const struct image *image, uint64_t address);

/* The running kernel, from /proc/kallsyms and /proc/kcore. Its images are never closed. */
int memory__image(const char *name, struct image **image);
const struct symbol *memory__symbol_at(uint64_t address);
bool memory__read(uint64_t address, void *buffer, size_t size);
