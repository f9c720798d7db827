/*
 * Kernel binaries: a module or vmlinux, read from its file or from the running kernel.
 *
 * Each image has its own addresses. A file is laid out and relocated as a loader would do it, with
 * a made-up address for each symbol that it imports, so its code reads as code in memory does.
 * Only kernel__address() gives an address of the running kernel, and none may be stored or shown.
 */
#pragma once

#include "locate/arch/arch.h"
#include "model/frame.h"
#include "model/list.h"

struct image;

enum symbol_kind {
	SYMBOL_FUNCTION,
	SYMBOL_DATA,
	SYMBOL_IMPORT, /* defined elsewhere: see kernel__definition() */
};

/* It lives as long as its image, and pointers to it can be compared. */
struct symbol {
	const char *name; /* as the linker has it: "create_qp.part.0", "rxe_create_qp.cold" */
	struct image *image;
	enum symbol_kind kind;
	bool global; /* other images can use it */
	uint64_t address;
	uint64_t size; /* in memory, the distance to the next symbol */
	const struct symbol *namesake; /* for a result of image__symbol(), the next of its name */
	const struct symbol *cold; /* a function's .cold part, or NULL */
	const struct symbol *hot; /* for a .cold part, its function; else NULL */
};

struct section {
	const char *name;
	uint64_t address;
	uint64_t size;
	bool code;
	bool looked_up;
	uint64_t loaded_at; /* in the running kernel, once looked up; 0 if it is not there */
};

/* Opens a module's file, which may be compressed with xz, zstd or gzip. Needs no root. */
int image__open(struct image **image, const char *path);
void image__close(struct image *image);

/* A descriptor from which libdw can read such a file, or a negative errno. */
int module_file__open(const char *path);

/* "rdma_rxe", or "vmlinux". */
const char *image__name(const struct image *image);

const struct arch *image__arch(const struct image *image);

/* In hex, or "" if it has none. */
const char *image__build_id(const struct image *image);

/* The file that it was read from, or NULL if it is read from memory. */
const char *image__path(const struct image *image);

/* Every symbol, by rising address. */
const struct symbol *image__symbols(const struct image *image, size_t *count);

/* The first symbol with exactly this name, or NULL. Static names can repeat. */
const struct symbol *image__symbol(const struct image *image, const char *name);

/* The same among the symbols that other images can use. */
const struct symbol *image__export(const struct image *image, const char *name);

/* The symbol that holds @address, or NULL. From memory, it may be another image's. */
const struct symbol *image__symbol_at(const struct image *image, uint64_t address);

/* Copies code or data, such as a jump table, with relocations applied. False if it is not there. */
bool image__read(const struct image *image, uint64_t address, void *buffer, size_t size);

/* The name in the source, without ".cold", ".isra.0" and the like. It is never freed. */
const char *symbol__source_name(const struct symbol *symbol);

/* The place @offset bytes into @symbol, without the build id and the symbol's size. */
struct frame symbol__frame(const struct symbol *symbol, uint64_t offset);

/* Whether its file has ORC tables, by which the kernel then unwinds its code. */
bool image__has_orc(const struct image *image);

/* The section of a file that holds @symbol, or NULL if it is from memory. */
struct section *symbol__section(const struct symbol *symbol);

/* The function that @symbol is or is the .cold part of. */
static inline const struct symbol *symbol__function(const struct symbol *symbol)
{
	return symbol->hot ?: symbol;
}

/*
 * The running kernel. What it reads, it reads once and keeps until the process ends; it owns the
 * images. These need root, and are for one thread.
 */

/*
 * A loaded module, or "vmlinux". It is read from its file if one with the loaded build id is
 * found, else from /proc/kallsyms and /proc/kcore, where other tracers' breakpoints may show.
 */
int kernel__image(const char *name, struct image **image);

/* Takes note of modules that were loaded or unloaded since. Earlier symbols stay readable. */
void kernel__refresh(void);

/* Where @symbol is in the running kernel, or 0 if that is unknown. */
uint64_t kernel__address(const struct symbol *symbol);

/* The name of the module, or "vmlinux", whose code may be at @address. It reads no image. */
const char *kernel__module_at(uint64_t address);

/* The symbol at a code @address of the running kernel and the offset into it, or NULL. */
const struct symbol *kernel__symbol_at(uint64_t address, uint64_t *offset);

/* The function that @frame is in, or NULL if the loaded module has none such. */
const struct symbol *kernel__function(const struct frame *frame);

/* For an import, the symbol in the image that defines it, or NULL. For any other, itself. */
const struct symbol *kernel__definition(const struct symbol *symbol);
