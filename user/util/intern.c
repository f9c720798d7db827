/* Not g_intern_string(): GLib leaks its table of those each time that it grows. */
#include "util/intern.h"

#include <glib.h>

const char *intern(const char *text)
{
	static GStringChunk *kept;
	static GMutex lock;
	g_autoptr(GMutexLocker) locker G_GNUC_UNUSED = g_mutex_locker_new(&lock);

	kept = kept ?: g_string_chunk_new(1 << 14);
	return text ? g_string_chunk_insert_const(kept, text) : NULL;
}
