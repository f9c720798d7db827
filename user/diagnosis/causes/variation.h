/* The changes of one argument that are worth trying blindly on a call that fails. */
#pragma once

#include <glib.h>

#include "verbs/verb.h"

struct variation {
	const struct field *field;
	uint64_t given;
	uint64_t instead;
};

/* Reads an argument of a recorded call or of a scenario's step. False if it does not count. */
typedef bool read_argument_fn(const void *call, const struct field *field, uint64_t *number);

/* A new array of struct variation, the likeliest first. */
GArray *variations__list(const struct verb *verb, read_argument_fn *read, const void *call);
