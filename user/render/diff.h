/* The findings of a diff, for a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdio.h>

void diff__print(FILE *out, const json_t *findings, bool parted);
