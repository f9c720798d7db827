/* Finds the GNU build id among ELF notes. */
#include "util/build_id.h"

#include <elf.h>
#include <glib.h>
#include <string.h>

char *build_id__from_notes(const void *notes, size_t size)
{
	const uint8_t *bytes = notes;
	Elf64_Nhdr note;

	for (size_t at = 0; at + sizeof(note) <= size;) {
		size_t name = at + sizeof(note), id;
		GString *hex;

		memcpy(&note, bytes + at, sizeof(note));
		id = name + ((note.n_namesz + 3ull) & ~3ull);
		at = id + ((note.n_descsz + 3ull) & ~3ull);
		if (at > size || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof("GNU") ||
		    memcmp(bytes + name, "GNU", sizeof("GNU")) != 0)
			continue;
		hex = g_string_new(NULL);
		for (size_t i = 0; i < note.n_descsz; i++)
			g_string_append_printf(hex, "%02x", bytes[id + i]);
		return g_string_free(hex, FALSE);
	}
	return NULL;
}

char *build_id__read(const char *path)
{
	g_autofree char *notes = NULL;
	gsize size;

	return g_file_get_contents(path, &notes, &size, NULL) ? build_id__from_notes(notes, size) :
								NULL;
}
