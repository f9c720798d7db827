/* The kernel's console and QEMU's own words, which are kept when a guest dies. */
#pragma once

#include <stdbool.h>

/* Returns a descriptor of an empty file that takes the text. */
int console__open(void);

/*
 * Saves all the text in a temporary file and says where, then empties the console for the next
 * boot. Unless the user has @watched it, the last lines are shown too.
 */
void console__keep(int console, bool watched);
