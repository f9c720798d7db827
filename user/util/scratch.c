/* Makes and removes private temporary directories. */
#include "util/scratch.h"

#include <errno.h>
#include <unistd.h>

#include "util/error.h"

char *scratch__new(void)
{
	g_autoptr(GError) error = NULL;
	char *directory = g_dir_make_tmp("verbtrace.XXXXXX", &error);

	if (!directory)
		fail(-EIO, "cannot make a temporary directory: %s (set TMPDIR)", error->message);
	return directory;
}

void scratch__remove(char **directory)
{
	g_autoptr(GDir) entries = *directory ? g_dir_open(*directory, 0, NULL) : NULL;

	for (const char *name; entries && (name = g_dir_read_name(entries));) {
		g_autofree char *path = g_build_filename(*directory, name, NULL);

		unlink(path);
	}
	if (*directory)
		rmdir(*directory);
	g_clear_pointer(directory, g_free);
}
