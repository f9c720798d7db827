/* Reads what /proc, /sys and /lib/modules say about loaded modules. */
#include "locate/binary/image_modules.h"

#include <libkmod.h>
#include <string.h>

#include "model/list.h"
#include "util/build_id.h"
#include "util/sysfs.h"

static void module_free(gpointer data)
{
	struct module *module = data;

	g_strfreev(module->holders);
	g_free(module->name);
	g_free(module);
}

/* libkmod does not tell where a module is. */
GPtrArray *modules__list(void)
{
	enum {
		NAME,
		SIZE,
		USERS,
		HOLDERS,
		STATE,
		ADDRESS,
		COLUMNS
	};
	GPtrArray *modules = g_ptr_array_new_with_free_func(module_free);
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;

	if (!g_file_get_contents("/proc/modules", &text, NULL, NULL))
		return modules;
	lines = g_strsplit(text, "\n", 0);
	for (char **line = lines; *line; line++) {
		g_auto(GStrv) columns = g_strsplit(*line, " ", 0);
		struct module *module;

		if (g_strv_length(columns) < COLUMNS || !strcmp(columns[STATE], "Unloading"))
			continue;
		module = g_new(struct module, 1);
		module->name = g_strdup(columns[NAME]);
		module->holders = g_strsplit(columns[HOLDERS], ",", 0);
		module->address = g_ascii_strtoull(columns[ADDRESS], NULL, 16);
		module->size = g_ascii_strtoull(columns[SIZE], NULL, 10);
		g_ptr_array_add(modules, module);
	}
	return modules;
}

const struct module *modules__find(const GPtrArray *modules, const char *name)
{
	for_each_pointer(const struct module, module, modules)
		if (!strcmp(module->name, name))
			return module;
	return NULL;
}

bool module__is_held_by(const struct module *module, const char *name)
{
	return g_strv_contains((const char *const *)module->holders, name);
}

char *module__build_id(const char *name)
{
	g_autofree char *path = g_strdup_printf("/sys/module/%s/notes/.note.gnu.build-id", name);

	return build_id__read(strcmp(name, "vmlinux") ? path : "/sys/kernel/notes");
}

uint64_t module__section_address(const char *name, const char *section)
{
	g_autofree char *text = sysfs__read("/sys/module/%s/sections/%s", name, section);

	return text ? g_ascii_strtoull(text, NULL, 16) : 0;
}

char **module__files(const char *name)
{
	static const char *const no_configuration[] = { NULL };
	static struct kmod_ctx *kmod;
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();
	struct kmod_module *module;

	kmod = kmod ?: kmod_new(NULL, no_configuration);
	if (!kmod)
		return g_strv_builder_end(files);
	/* One that was copied there is loaded with insmod, and depmod may not have run. */
	for (int i = 0; i < 2; i++) {
		g_autofree char *path = g_strdup_printf("%s/%s/%s.ko", kmod_get_dirname(kmod),
							i ? "extra" : "updates", name);

		g_strv_builder_add(files, path);
	}
	if (!kmod_module_new_from_name(kmod, name, &module)) {
		if (kmod_module_get_path(module))
			g_strv_builder_add(files, kmod_module_get_path(module));
		kmod_module_unref(module);
	}
	return g_strv_builder_end(files);
}
