/* Reads the small text files and directories of /sys and /proc. */
#include "util/sysfs.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "util/text.h"

bool sysfs__exists(const char *format, ...)
{
	g_autofree char *path = FORMAT_ARGUMENTS(format);

	return !access(path, F_OK);
}

char *sysfs__read(const char *format, ...)
{
	g_autofree char *path = FORMAT_ARGUMENTS(format);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[4096];
	ssize_t size;

	if (fd < 0)
		return NULL;
	size = read(fd, text, sizeof(text));
	close(fd);
	return size < 0 ? NULL : g_strstrip(g_strndup(text, (size_t)size));
}

char *sysfs__link_name(const char *format, ...)
{
	g_autofree char *path = FORMAT_ARGUMENTS(format);
	g_autofree char *target = g_file_read_link(path, NULL);

	return target ? g_path_get_basename(target) : NULL;
}

static int compare_names(const void *a, const void *b)
{
	return strverscmp(*(char *const *)a, *(char *const *)b);
}

GStrv sysfs__list(const char *format, ...)
{
	GPtrArray *names = g_ptr_array_new();
	g_autofree char *path = FORMAT_ARGUMENTS(format);
	g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

	for (const char *name; directory && (name = g_dir_read_name(directory));)
		g_ptr_array_add(names, g_strdup(name));
	g_ptr_array_sort(names, compare_names);
	g_ptr_array_add(names, NULL);
	return (GStrv)g_ptr_array_free(names, FALSE);
}
