/* Finds the sibling programs and the shipped data, relative to the running program. */
#include "util/paths.h"

#include <glib.h>
#include <string.h>

#include "util/sysfs.h"

static char *program_directory(void)
{
	g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);

	return g_path_get_dirname(self ? self : ".");
}

char *paths__program(const char *name)
{
	g_autofree char *directory = program_directory();

	return g_build_filename(directory, name, NULL);
}

char *paths__data(const char *relative)
{
	g_autofree char *directory = program_directory();
	g_autofree char *installed = g_canonicalize_filename("../share/verbtrace", directory);
	g_autofree char *tree = g_strdup(directory);

	while (!sysfs__exists("%s/", installed) && strcmp(tree, "/") != 0 &&
	       strcmp(tree, ".") != 0) {
		char *parent = g_path_get_dirname(tree);

		g_free(tree);
		tree = parent;
		if (sysfs__exists("%s/user/util/paths.c", tree))
			return g_build_filename(tree, relative, NULL);
	}
	return g_build_filename(installed, relative, NULL);
}
