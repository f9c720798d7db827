/* The failures of recordings for a terminal: grouped, with counts, origins and explanations. */
#pragma once

#include <stdio.h>

/* What `record` and `inject` end with: the counts and the failures of @path. */
int summary__print_recording(FILE *out, const char *path);
