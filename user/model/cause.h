/* Why something failed and what to do about it, and the JSON form of that. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* What a cause rests on. */
enum certainty {
	CERTAINTY_INFERRED, /* it follows from the recorded facts */
	CERTAINTY_OBSERVED, /* the kernel's check, or the record of the failure itself, shows it */
	CERTAINTY_TESTED, /* a replay without it succeeded */
	CERTAINTY_UNKNOWN, /* the text tells what was seen, and names no cause */
};

struct fix {
	char *text; /* NULL if there is none */
	bool verified; /* a replay succeeded with it */
};

/* Start it zeroed, and end it with cause__clear(). */
struct cause {
	const char *id; /* interned; the same for one kind of cause. NULL in an old recording */
	char *text; /* NULL while there is no cause */
	enum certainty certainty;
	struct fix fix;
};

/*
 * Each returns true, for a caller that stops at the first cause. cause__set() replaces the id and
 * the text, cause__append() continues the text, and cause__advise() replaces the fix.
 */
bool cause__set(struct cause *cause, const char *id, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool cause__append(struct cause *cause, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool cause__advise(struct cause *cause, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Replaces @to with a copy of @from. */
void cause__copy(struct cause *to, const struct cause *from);

/* Whether it has this id. */
bool cause__is(const struct cause *cause, const char *id);

/* Frees what it holds, and leaves it zeroed. */
void cause__clear(struct cause *cause);
#define cause_auto __attribute__((cleanup(cause__clear))) struct cause

/* Replaces "cause", "cause_id", "certainty" and "fix" in @json. Does nothing without a text. */
void cause__write(const struct cause *cause, json_t *json);

/* Replaces @cause with what those keys say. @json may be NULL, or a stranger's. */
void cause__read(struct cause *cause, const json_t *json);
