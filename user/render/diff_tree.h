/* Where in the kernel two recordings part. Nothing is printed unless one of them holds a path. */
#pragma once

#include <stdio.h>

#include "diagnosis/diff/diff_tree.h"

void tree_diff__print(FILE *out, const struct tree_diff *diff);
void tree_diff__print_json(FILE *out, const struct tree_diff *diff);
