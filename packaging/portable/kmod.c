/* The look-up of a module's file by libkmod, which cannot be linked in or carried to an old glibc.
 */
#include <errno.h>
#include <glib.h>
#include <libkmod.h>
#include <string.h>
#include <sys/utsname.h>

/* A context is its directory's path, and a module its file's. */

struct kmod_ctx *kmod_new(const char *directory, const char *const *configuration G_GNUC_UNUSED)
{
	struct utsname kernel;

	uname(&kernel);
	return (void *)(directory ? g_strdup(directory) :
				    g_build_filename("/lib/modules", kernel.release, NULL));
}

const char *kmod_get_dirname(struct kmod_ctx *kmod)
{
	return (char *)kmod;
}

int kmod_module_new_from_name(struct kmod_ctx *kmod, const char *name, struct kmod_module **module)
{
	g_autofree char *index = g_build_filename((char *)kmod, "modules.dep", NULL);
	g_autofree char *wanted = g_strconcat(name, ".ko", NULL);
	g_autofree char *text = NULL;

	g_file_get_contents(index, &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strsep(&line, ":");
		g_autofree char *file = g_path_get_basename(path);

		if (g_str_has_prefix(g_strdelimit(file, "-", '_'), wanted)) {
			*module = (void *)g_canonicalize_filename(path, (char *)kmod);
			return 0;
		}
	}
	return -ENOENT;
}

const char *kmod_module_get_path(const struct kmod_module *module)
{
	return (const char *)module;
}

struct kmod_module *kmod_module_unref(struct kmod_module *module)
{
	g_free(module);
	return NULL;
}
