/* Reads what /proc, /sys and /lib/modules say about loaded modules. */
#include "locate/binary/image_modules.h"

#include <string.h>
#include <sys/utsname.h>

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
	for (guint i = 0; i < modules->len; i++) {
		const struct module *module = modules->pdata[i];

		if (!strcmp(module->name, name))
			return module;
	}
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

/* modules.dep has a line "PATH: DEPENDENCIES" for each module. */
static void add_listed(GPtrArray *files, const char *directory, const char *file_name)
{
	static char *list;
	g_autofree char *needle = g_strconcat("/", file_name, ".ko", NULL);

	if (!list) {
		g_autofree char *path = g_build_filename(directory, "modules.dep", NULL);

		if (!g_file_get_contents(path, &list, NULL, NULL))
			list = g_strdup("");
	}
	for (const char *at = list; (at = strstr(at, needle)); at++) {
		const char *end = at + strcspn(at, ": \n"), *start = at;
		g_autofree char *path = NULL;

		if (*end != ':')
			continue;
		while (start > list && start[-1] != '\n')
			start--;
		path = g_strndup(start, end - start);
		g_ptr_array_add(files, g_canonicalize_filename(path, directory));
		return;
	}
}

char **module__files(const char *name)
{
	g_autofree char *dashed = g_strdelimit(g_strdup(name), "_", '-');
	GPtrArray *files = g_ptr_array_new();
	g_autofree char *directory = NULL;
	struct utsname host;

	uname(&host);
	directory = g_build_filename("/lib/modules", host.release, NULL);
	g_ptr_array_add(files, g_strdup_printf("%s/updates/%s.ko", directory, name));
	g_ptr_array_add(files, g_strdup_printf("%s/extra/%s.ko", directory, name));
	add_listed(files, directory, name);
	if (strcmp(name, dashed))
		add_listed(files, directory, dashed);
	g_ptr_array_add(files, NULL);
	return (char **)g_ptr_array_free(files, FALSE);
}
