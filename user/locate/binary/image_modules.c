/* Reads what /proc, /sys and /lib/modules say about loaded modules. */
#include "locate/binary/image_modules.h"

#include <string.h>
#include <sys/utsname.h>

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

/* A file's name may have '-' where its module's has '_'. */
static bool is_file_of(const char *path, const char *name)
{
	const char *slash = strrchr(path, '/'), *file = slash ? slash + 1 : path;

	for (; *name; name++, file++)
		if (*file != *name && (*file != '-' || *name != '_'))
			return false;
	return g_str_has_prefix(file, ".ko");
}

char **module__files_under(const char *directory, const char *name)
{
	g_autofree char *index = g_build_filename(directory, "modules.dep", NULL);
	g_autoptr(GStrvBuilder) files = g_strv_builder_new();
	g_autofree char *text = NULL;

	/* One that was copied there is loaded with insmod, and depmod may not have run. */
	for (int i = 0; i < 2; i++) {
		g_autofree char *path =
			g_strdup_printf("%s/%s/%s.ko", directory, i ? "extra" : "updates", name);

		g_strv_builder_add(files, path);
	}
	g_file_get_contents(index, &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *file = strsep(&line, ":");
		g_autofree char *path =
			is_file_of(file, name) ? g_canonicalize_filename(file, directory) : NULL;

		if (path)
			g_strv_builder_add(files, path);
	}
	return g_strv_builder_end(files);
}

char **module__files(const char *name)
{
	g_autofree char *directory = NULL;
	struct utsname kernel;

	uname(&kernel);
	directory = g_build_filename("/lib/modules", kernel.release, NULL);
	return module__files_under(directory, name);
}
