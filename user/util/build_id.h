/* GNU build ids, in hex. The caller frees them. */
#pragma once

#include <stddef.h>

/* The build id among @size bytes of ELF notes, or NULL. */
char *build_id__from_notes(const void *notes, size_t size);

/* The same from a file of notes, such as /sys/kernel/notes. */
char *build_id__read(const char *path);
