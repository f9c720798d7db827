/* Finds a kernel binary's DWARF by build id, and reads source positions from it. */
#pragma once

#include "model/check.h"

/*
 * Adds its source position to @check, and corrects its function for inlining. Needs no root and no
 * running module. It looks in @debug_dir, which may be NULL, then in the distribution's paths, then
 * asks debuginfod if DEBUGINFOD_URLS is set. Returns 0 also if @check is NULL, and -ENOENT with a
 * message if there is no debug info.
 */
int debuginfo__add_lines(struct check *check, const char *debug_dir);
