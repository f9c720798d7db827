/*
 * Hypotheses on why a call failed, each with the change to a scenario that would prove it.
 * A guess is never shown unless a replay with that change succeeds.
 */
#pragma once

#include "recording/decode/event.h"

/* What a recording holds about one failed call. */
struct evidence {
	const struct event *call; /* its notes may have "origin" and "check" */
	const GPtrArray *live; /* the objects that lived at that call */
};

enum edit_kind {
	EDIT_ARGUMENT, /* sets @field to @text */
	EDIT_PORT, /* the same for only the port of an address */
	EDIT_MEMLOCK,
	EDIT_CAPABILITY,
	EDIT_PROTECTION,
	EDIT_PRECEDE, /* issues the scenario line @text first */
};

struct edit {
	enum edit_kind kind;
	char *field;
	char *text;
};

struct hypothesis {
	bool established; /* by the check or the recorded facts; otherwise it is a guess */
	bool conclusive; /* no later hypothesis is tried, since a replay could mislead it */
	char *cause;
	char *fix; /* or NULL */
	GArray *edits; /* of struct edit; empty if the fix cannot be tested */

	/* If set, the fix is the accepted value of this argument that is nearest to @refused. */
	const struct field *search;
	uint64_t refused;
	uint64_t accepted;
};

/* Every hypothesis, the established ones first. The caller unrefs the array. */
GPtrArray *hypotheses__form(const struct evidence *evidence);

/* What can be said with no hypothesis: only what was observed. NULL if nothing. The caller frees
 * it. */
char *evidence__describe(const struct evidence *evidence);

/* Rewrites a search's cause and fix for the value that was found. */
void hypothesis__settle(struct hypothesis *hypothesis, const struct event *call, uint64_t accepted);

/* The rest is for the files that form hypotheses. */
struct hypothesis *hypothesis__add(GPtrArray *hypotheses, bool established, const char *cause, ...)
	G_GNUC_PRINTF(3, 4);
void hypothesis__advise(struct hypothesis *hypothesis, const char *fix, ...) G_GNUC_PRINTF(2, 3);
void hypothesis__edit(struct hypothesis *hypothesis, enum edit_kind kind, const char *field,
		      const char *text);

/* Whether the failed call's process lacked this CAP_*. False if that is not known. */
bool evidence__lacks(const struct evidence *evidence, unsigned capability);

/* What a cause that names a missing capability ends with; usually "". */
const char *call__capability_note(const struct event *call);

/* The failed call's device, or "the device". */
const char *evidence__device(const struct evidence *evidence);

/* The live objects come from another reading of the recording than the call's own. */
bool object__is_same(const struct object *a, const struct object *b);

/* "INIT -> RTR on this RC QP", or NULL if @call is no known transition. The caller frees it. */
char *call__transition(const struct event *call);

void hypotheses__on_arguments(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__on_states(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__on_objects(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__on_masks(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__on_addresses(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__on_memory(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__on_resources(GPtrArray *hypotheses, const struct evidence *evidence);
void hypotheses__by_trial(GPtrArray *hypotheses, const struct evidence *evidence);
