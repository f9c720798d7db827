/* Finds a scenario in what surrounds it in a mail, a chat or a Markdown report. */
#pragma once

#include <glib.h>

/*
 * Strips the quoting from the scenario among @lines, and empties every other line, so that each
 * keeps its number. Returns 1, or 0 if there is nothing around a scenario. Fails if there are two.
 */
int paste__isolate(GPtrArray *lines, const char *source);
