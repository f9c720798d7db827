/* The options by which `trace` and `report` choose what to show. */
#pragma once

#include "cli/cli.h"
#include "diagnosis/summary/filter.h"

extern const struct cli_option filter_options[];
extern struct filter asked_filter;

/* Warns of each device of the filter that is not among the NULL-terminated names @known. */
void filtering__check_devices(char *const *known, const char *where);
