/* Saves and shows the console of a guest that died. */
#include "vm/console.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/cli.h"
#include "util/error.h"
#include "util/text.h"

#define TAIL_BYTES 12000

int console__open(void)
{
	int console = memfd_create("console", MFD_CLOEXEC);

	if (console < 0 || fcntl(console, F_SETFL, O_APPEND))
		return fail_errno(-errno, "cannot make a file for the guest's console");
	return console;
}

static void show_tail(const char *text, size_t size)
{
	size_t skipped = size - MIN(size, TAIL_BYTES);
	g_autofree char *tail = g_strndup(text + skipped, size - skipped);
	g_auto(GStrv) lines = g_strsplit_set(tail, "\r\n", -1);

	cli__say("the end of the guest's console:");
	for (char **line = lines + (skipped && *lines); *line; line++) {
		g_autofree char *printable = text__printable(*line);

		if (*printable)
			fprintf(stderr, "  %s\n", printable);
	}
}

static void save(const char *text, size_t size)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp("verbtrace-vm-console.XXXXXX.log", &path, &error);

	if (fd >= 0 && g_file_set_contents_full(path, text, (gssize)size, G_FILE_SET_CONTENTS_NONE,
						0600, &error))
		cli__say("the guest's whole console is in %s", path);
	else
		cli__say("cannot save the guest's console: %s", error->message);
	if (fd >= 0)
		close(fd);
}

void console__keep(int console, bool watched)
{
	g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(console, FALSE, NULL);
	size_t size = file ? g_mapped_file_get_length(file) : 0;

	if (!size)
		return;
	if (!watched)
		show_tail(g_mapped_file_get_contents(file), size);
	save(g_mapped_file_get_contents(file), size);
	if (ftruncate(console, 0))
		cli__say("cannot empty the guest's console: %s", g_strerror(errno));
}
