/* How each verb is issued: by a function when a scenario runs, and by a template in emitted C. */
#pragma once

#include "reproduction/scenario/scenario.h"

struct call;

/* A bit of the attr's comp_mask, which is set when its field is. */
struct implied_bit {
	const char *field; /* NULL: always */
	struct constant bit;
};

struct action {
	const char *name;

	/* Returns 0 or the call's positive errno. It fails if the step cannot or may not run. */
	int (*run)(struct call *call);

	/*
	 * A C expression, with $FIELD for an argument ($*FIELD as a pointer), $ctx for the context
	 * and $attr for the verb's struct. Its value is the new object, or else 0 on success, as in
	 * the library.
	 */
	const char *c;
	struct {
		const char *field; /* when this is given, @c gives way */
		const char *c;
	} variant;
	const struct implied_bit *comp_mask; /* ends with a zero bit; may be NULL */
};

#define ACTION(verb) .name = #verb, .run = (verb)

/* Defines an action that is only @expression, a call of the library that returns a status. */
#define PLAIN_ACTION(function, expression)       \
	static int function(struct call *call)   \
	{                                        \
		return call__status(expression); \
	}

/* Each family ends with a NULL name. */
extern const struct action resource_actions[], queue_actions[], work_actions[], cm_actions[];

/* Each verb that scenario_call__named() gives has one. */
const struct action *action__of(const struct verb *verb);

bool implied_bit__applies(const struct implied_bit *implied, const struct step *step);
