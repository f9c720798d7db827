/* Finds a kernel binary's DWARF by build id, and reads source positions from it. */
#pragma once

#include <jansson.h>

/*
 * Adds "file", "line", "inlined" and "source" to the "check" in @notes, and corrects its
 * "function" for inlining. Needs no root and no running module. It looks in @debug_dir, which may
 * be NULL, then in the distribution's paths, then asks debuginfod if DEBUGINFOD_URLS is set.
 * Returns 0 also if there is no check, and -ENOENT with a message if there is no debug info.
 */
int debuginfo__add_lines(json_t *notes, const char *debug_dir);
