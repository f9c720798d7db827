/* The failures of a run with `record --mark`, by section. */
#pragma once

#include "diagnosis/summary/summary.h"
#include "render/text_writer.h"

/* Whether any failure is in a section. */
bool by_section__have_failures(const struct summary *summary);

/* @summary's groups, with those of each section together behind its first. A new array. */
GPtrArray *by_section__order_groups(const struct summary *summary);

/* A line for each of the first @most sections that have failures, after an empty one. */
void by_section__add_table(struct text_writer *writer, const struct summary *summary,
			   unsigned most);
