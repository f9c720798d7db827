/* What the files that write C share. */
#pragma once

#include "reproduction/scenario/step.h"

/* Appends the definitions of the helpers that @body calls, and of those that they call. */
void program__add_helpers(GString *out, const char *body);

/* The variable for a scenario's name. The caller frees it. */
char *program__variable(const char *name);

/*
 * Appends @operand of @step as a C expression. @destroyed holds the names whose numbers were saved.
 */
void program__add_operand(GString *out, const struct step *step, const struct operand *operand,
			  GHashTable *destroyed);

/* Appends the expression that reads @property from the object in @variable. */
void program__add_property(GString *out, const char *variable, enum property property);

/* Appends @text as a string literal. */
void program__add_string(GString *out, const char *text);

/* Appends @text as a comment that nothing in it can end, each line after @indent. */
void program__add_comment(GString *out, const char *indent, const char *text);

/* Appends @code with its long lines broken after a comma or an operator. */
void program__add_wrapped(GString *out, const char *code);
