/* The look-up of a module's file by libkmod, which cannot be linked in or carried to an old glibc.
 */
#include <errno.h>
#include <glib.h>
#include <libkmod.h>
#include <string.h>
#include <sys/utsname.h>

/* A context is its directory's path, and a module its file's. */

struct kmod_ctx *kmod_new(const char *dirname, const char *const *config_paths G_GNUC_UNUSED)
{
	struct utsname kernel;

	uname(&kernel);
	return (void *)(dirname ? g_strdup(dirname) :
				  g_build_filename("/lib/modules", kernel.release, NULL));
}

const char *kmod_get_dirname(const struct kmod_ctx *ctx)
{
	return (const char *)ctx;
}

int kmod_module_new_from_name(struct kmod_ctx *ctx, const char *name, struct kmod_module **mod)
{
	g_autofree char *index = g_build_filename((const char *)ctx, "modules.dep", NULL);
	g_autofree char *wanted = g_strconcat(name, ".ko", NULL);
	g_autofree char *text = NULL;

	g_file_get_contents(index, &text, NULL, NULL);
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *path = strsep(&line, ":");
		g_autofree char *file = g_path_get_basename(path);

		if (g_str_has_prefix(g_strdelimit(file, "-", '_'), wanted)) {
			*mod = (void *)g_canonicalize_filename(path, (const char *)ctx);
			return 0;
		}
	}
	return -ENOENT;
}

const char *kmod_module_get_path(const struct kmod_module *mod)
{
	return (const char *)mod;
}

struct kmod_module *kmod_module_unref(struct kmod_module *mod)
{
	g_free(mod);
	return NULL;
}
