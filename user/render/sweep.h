/* A sweep's trials for a terminal and as JSON. */
#pragma once

#include <stdio.h>

#include "reproduction/sweep/sweep.h"

const char *outcome__name(enum outcome outcome);

/* Each of these gives the inject command that repeats @trial. */
void trial__print(FILE *out, const struct trial *trial, const struct sweep_options *options);

/* The caller frees it. */
char *trial__json_line(const struct trial *trial, const struct sweep_options *options);
