/* Recordings and explained failures as text, as JSON Lines and as a Perfetto timeline. */
#pragma once

#include <stdio.h>

#include "diagnosis/summary/summary.h"

enum report_scope {
	REPORT_ALL,
	REPORT_FAILURES,
	REPORT_VERBS, /* only the table of counts and latencies */
};

int report__print_text(FILE *out, const struct summary *summary, enum report_scope scope);
int report__print_json(FILE *out, const struct summary *summary, enum report_scope scope);
int report__print_perfetto(FILE *out, const struct summary *summary, enum report_scope scope);

#define JSON_LINE_FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII)

/* The object of the kind "host". A new reference. */
json_t *report__host_json(const struct host *host);

/* Prints @object, which it takes, as one line. Everything outside ASCII is escaped. */
void report__print_json_line(FILE *out, json_t *object);

/* What `explain` prints for one failure. It says so where no cause was found. */
void report__print_explanation(FILE *out, const struct summary *summary,
			       const struct failure_group *group, bool json, bool with_tree);
