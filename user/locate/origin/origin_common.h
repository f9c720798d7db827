/* Foresees which functions a job will run by the thousand, before anything has been watched. */
#pragma once

#include "locate/origin/callgraph.h"

/* The function that @symbol is or stands for, if it is in the analysed modules; else NULL. */
typedef const struct symbol *symbol_resolver(void *context, const struct symbol *symbol);

/*
 * Marks the @sources (struct error_source) whose exits are worth arming before a run starts. The
 * @operations (const struct symbol *) are the functions that are called through pointers. A wrong
 * guess costs time, and never changes an origin.
 */
void error_sources__mark_common(GArray *sources, const GPtrArray *operations,
				symbol_resolver *resolve, void *context);
