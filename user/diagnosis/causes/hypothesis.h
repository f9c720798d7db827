/*
 * Hypotheses on why a call failed, each with the change to a scenario that would prove it.
 * A guess is never shown unless a replay with that change succeeds.
 */
#pragma once

#include "recording/decode/decoder.h"

/* What is known about one failed call, and what has been made of it. */
struct evidence {
	const struct event *call;
	const struct origin *origin; /* or NULL */
	const struct check *check; /* or NULL */
	const GPtrArray *related; /* from related_calls__find() */
	GPtrArray *hypotheses; /* of struct hypothesis */
};

/*
 * The earlier calls that bear on the failure of @call and are not in its history: those that made
 * the users of a busy object, an object with a handle that it named in vain, or another CM id's
 * address. @decoder has just returned @call. The caller unrefs the array.
 */
GPtrArray *related_calls__find(const struct decoder *decoder, const struct event *call);

enum edit_kind {
	EDIT_ARGUMENT, /* sets @field to @text */
	EDIT_PORT, /* the same for only the port of an address */
	EDIT_MEMLOCK,
	EDIT_CAPABILITY,
	EDIT_PROTECTION,
	EDIT_PRECEDE, /* issues the scenario line @text first */
	EDIT_REMOVE,
};

struct edit {
	enum edit_kind kind;
	char *field;
	char *text;
};

/* What a hypothesis rests on, and so how certain it is if it is shown. */
enum basis {
	BY_CHECK = CERTAINTY_OBSERVED,
	BY_FACTS = CERTAINTY_INFERRED,
	BY_GUESS = CERTAINTY_TESTED,
};

struct hypothesis {
	struct cause cause;
	const struct field *field; /* the argument that it blames, or NULL */
	bool conclusive; /* no later hypothesis is tried, since a replay could mislead it */
	GArray *edits; /* of struct edit; empty if the fix cannot be tested */
	unsigned line; /* of the step that they change, or 0 for the failed call */
	int result; /* of its latest replay: 0, the call's errno, or negative if it never ran */

	/* If set, the fix is the accepted value of @field that is nearest to the refused one. */
	bool narrows;
	uint64_t accepted;
	bool lowers; /* its edits are upper limits, and less is to be tried if they fail */
};

/*
 * Gives two new arrays of struct hypothesis, each in the order in which to try them: what the
 * evidence establishes, and the guesses.
 */
void hypotheses__form(struct evidence evidence, GPtrArray **established, GPtrArray **guesses);

/* Sets @cause to what can be said with no hypothesis: only what was seen, if anything was. */
void evidence__describe(const struct evidence *evidence, struct cause *cause);

/* Rewrites the cause and the fix of a hypothesis that narrows, for this value. */
void hypothesis__settle(struct hypothesis *hypothesis, const struct evidence *evidence,
			uint64_t accepted);

/* A new array that frees the hypotheses in it, and a new, empty hypothesis at the end of one. */
GPtrArray *hypotheses__new(void);
struct hypothesis *hypotheses__append(GPtrArray *hypotheses);

void hypothesis__edit(struct hypothesis *hypothesis, enum edit_kind kind, const char *field,
		      const char *text);

/* The rest is for the files that form hypotheses. @id names the kind of cause in JSON. */
struct hypothesis *hypothesis__add(const struct evidence *evidence, enum basis basis,
				   const char *id, const char *format, ...) G_GNUC_PRINTF(4, 5);

/* These continue the cause of the hypothesis that was added last, set its fix, and add an edit. */
#define evidence__append(evidence, ...) \
	cause__append(&evidence__latest(evidence)->cause, __VA_ARGS__)
#define evidence__advise(evidence, ...) \
	cause__advise(&evidence__latest(evidence)->cause, __VA_ARGS__)
void evidence__edit(const struct evidence *evidence, enum edit_kind kind, const char *field,
		    const char *format, ...) G_GNUC_PRINTF(4, 5);
struct hypothesis *evidence__latest(const struct evidence *evidence);

/*
 * Blames @field, and makes @accepted its fix. Where a value that the kernel accepts need not be
 * one that works, it takes the port's own or says whom to ask, and returns false.
 */
bool hypothesis__propose(struct hypothesis *hypothesis, const struct evidence *evidence,
			 const struct field *field, uint64_t accepted);

/* Makes its edits of arguments its fix. */
void hypothesis__advise_edits(struct hypothesis *hypothesis);

/* Gives the fields that the mask bits @added switch on the values that a replay needs. */
void hypothesis__fill(struct hypothesis *hypothesis, const struct evidence *evidence,
		      uint64_t added);

/* Whether the check is a test of @capability, such as "CAP_NET_RAW". */
bool evidence__tested(const struct evidence *evidence, const char *capability);

/* What a cause that names a missing capability ends with; usually "". */
const char *call__capability_note(const struct event *call);

/* The argument in which a call of the CM names its own address. */
const char *call__local_address_field(const struct event *call);

/* Whether the error is known to have begun in the RDMA core, and not in a driver or the CM. */
bool evidence__from_core(const struct evidence *evidence);

/* The failed call's device, or "the device". */
const char *evidence__device(const struct evidence *evidence);

/* evidence__describe() for a call that a library refused. */
void evidence__describe_refusal(const struct evidence *evidence, struct cause *cause);

/* Who refused the call: a library, its device or "the kernel". */
const char *evidence__refuser(const struct evidence *evidence);

/* "INIT -> RTR on this RC QP", or NULL if @call is no known transition. The caller frees it. */
char *call__transition(const struct event *call);

void hypotheses__on_addresses(const struct evidence *evidence);
void hypotheses__on_arguments(const struct evidence *evidence);
void hypotheses__on_library(const struct evidence *evidence);
void hypotheses__on_memory(const struct evidence *evidence);
void hypotheses__on_objects(const struct evidence *evidence);
void hypotheses__on_resources(const struct evidence *evidence);
void hypotheses__on_states(const struct evidence *evidence);
void hypotheses__by_trial(const struct evidence *evidence);
