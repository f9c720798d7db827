/* Not g_intern_string(): GLib leaks its table of those each time that it grows. */
#include "util/intern.h"

#include <glib.h>

const char *intern(const char *text)
{
	static GStringChunk *kept;
	static GMutex lock;

	if (!text)
		return NULL;
	g_mutex_lock(&lock);
	kept = kept ?: g_string_chunk_new(1 << 14);
	text = g_string_chunk_insert_const(kept, text);
	g_mutex_unlock(&lock);
	return text;
}
