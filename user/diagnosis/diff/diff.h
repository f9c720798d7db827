/* Finds where two recordings of one program part ways. docs/reports.md has the method. */
#pragma once

#include <jansson.h>

/*
 * Sets @findings to a new array of {"kind": "finding", topic, name, good, bad, decisive, text}. The
 * topics are "outcome", "argument", "calls", "limit" and "host". The runs part ways if a finding is
 * decisive.
 */
int diff__recordings(const char *good, const char *bad, json_t **findings);
