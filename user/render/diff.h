/* The differences between two recordings, for a terminal or as JSON. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdio.h>

/* @differences are of struct difference. @parted tells whether one of them is decisive. */
void diff__print(FILE *out, const GPtrArray *differences, bool parted);
void diff__print_json(FILE *out, const GPtrArray *differences);
