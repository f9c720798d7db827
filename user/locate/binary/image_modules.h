/* The loaded modules, as /proc/modules and /sys/module tell of them. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct module {
	char *name;
	char **holders; /* the modules that use its symbols */
	uint64_t address; /* where its code starts; 0 if that is hidden */
	uint64_t size; /* of its code and its data together */
};

/* The modules that are loaded now, as struct module. The caller unrefs the array. */
GPtrArray *modules__list(void);

/* The one of @modules with this name, or NULL. */
const struct module *modules__find(const GPtrArray *modules, const char *name);

bool module__is_held_by(const struct module *module, const char *name);

/* Of a loaded module or "vmlinux", in hex, or NULL. The caller frees it. */
char *module__build_id(const char *name);

/* Where a loaded module has that section, or 0. */
uint64_t module__section_address(const char *name, const char *section);

/* The files that may hold the module, likeliest first. The caller g_strfreev()s them. */
char **module__files(const char *name);
