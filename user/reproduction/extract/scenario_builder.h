/* A scenario while it is being written from a recording. */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/scenario/step.h"

/* Where a registered region lies in the scenario's memory. */
struct drafted_region {
	char mr[SCENARIO_NAME_SIZE];
	char memory[SCENARIO_NAME_SIZE]; /* or "" if its address is kept as a number */
	uint64_t offset;
	uint64_t address, iova;
	uint32_t lkey, rkey;
};

struct credentials {
	uint32_t pid;
	uint32_t uid; /* as recorded */
	uint32_t stated_uid; /* as the scenario last set it */
	uint64_t capabilities;
	int64_t memlock;
	bool memlock_stated;
};

struct scenario_builder {
	struct scenario *scenario;
	bool real_peer;
	GHashTable *makers; /* name -> the step that makes it */
	GHashTable *queue_pairs; /* meaning__qp_key() -> name */
	GHashTable *regions; /* an MR's name -> struct drafted_region, while it lives */
	GHashTable *rules; /* step -> the text of the rule that hit its call */
	unsigned memory_count;
	unsigned inferred_count; /* numbers the objects that were not recorded */
	unsigned filler; /* the number of a QP that still keeps a CQ busy, or 0 */

	struct credentials credentials;
	GHashTable *contexts; /* a recorded file -> its context's number */
	unsigned epoch; /* counts changes of credentials, since each needs a fresh context */
	const char *device; /* the current one, and its context */
	unsigned context;
};

/* Takes @step, and returns it. */
struct step *scenario_builder__add(struct scenario_builder *builder, struct step *step);

/* Adds a line that is known to parse, and returns its step. */
struct step *scenario_builder__add_line(struct scenario_builder *builder, const char *format, ...)
	G_GNUC_PRINTF(2, 3);

/* Adds the lines that give the next step the credentials and the device that @event had. */
void scenario_builder__set_scene(struct scenario_builder *builder, const struct event *event);

/*
 * These add the steps for one event. They fail with -EOPNOTSUPP, and the reason, if there are none.
 */
int scenario_builder__add_call(struct scenario_builder *builder, const struct event *call);
int scenario_builder__add_doorbell(struct scenario_builder *builder, const struct event *call);
int scenario_builder__add_completion(struct scenario_builder *builder,
				     const struct event *completion);

/* If @resize failed as a CQ does that is too full, fills it. Returns the filler's number, or 0. */
unsigned scenario_builder__fill_cq(struct scenario_builder *builder, const struct event *resize);

/* Gives each connection whose other end was not recorded a local one. */
void scenario__add_stand_ins(struct scenario *scenario, GHashTable *injected_steps);

/* Parses a line that is known to be right. */
struct step *step__format(const char *format, va_list args) G_GNUC_PRINTF(1, 0);
