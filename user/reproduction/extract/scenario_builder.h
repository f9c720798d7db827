/* A scenario while it is being written from a recording. */
#pragma once

#include "recording/decode/event.h"
#include "reproduction/scenario/step.h"

/* What the scenario holds of a recorded object. */
struct built_object {
	struct step *maker; /* NULL until its line is added */
	bool destroyed;
	bool stand_in; /* it is not in the recording */

	/* Of a QP: the latest modify_qp that gave it a port, a destination, and a send PSN. */
	struct step *init, *connect, *ready;
	uint64_t state; /* enum ibv_qp_state */
	struct built_object *partner; /* that the CM connected it to, or NULL */
	const struct work_request *failed_receive; /* that its completion lacks, or NULL */

	bool bound; /* a window, by an inferred bind */

	/* Of a CM id. */
	bool connects;
	struct step *bind;
	uint16_t port; /* that @bind got */

	/* Of a region, while it lives. */
	const char *memory; /* or NULL if its address is kept as a number */
	uint64_t offset; /* in @memory */
	uint64_t address, iova;
	uint32_t keys[2]; /* the lkey and the rkey */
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
	GHashTable *objects; /* name -> struct built_object */
	GHashTable *queue_pairs; /* symbolic_address__qp_key() -> name */
	GHashTable *regions[2]; /* an lkey, or an rkey -> struct built_object */
	GHashTable *waiting; /* step -> GPtrArray of the steps that are to stand before it */
	GHashTable *rules; /* step -> the text of the rule that hit its call */
	uint64_t last_call; /* the seq of the latest call that became a step */
	unsigned memory_count;
	unsigned inferred_count; /* numbers the objects that were not recorded */
	struct built_object *connecting; /* the QP of the latest rdma_connect, until an accept */
	const char *filler; /* a QP that still keeps a CQ busy, or NULL */

	struct credentials credentials;
	GHashTable *contexts; /* a recorded file -> its context's number */
	unsigned epoch; /* counts changes of credentials, since each needs a fresh context */
	const char *device; /* the current one, and its context */
	unsigned context;
};

/* A value in the step's arguments or, if the field is none of them, in its expected reply. */
struct field_value {
	const char *field;
	uint64_t number;
	const char *name; /* of an object, to which @number is then an offset */
	enum operand_kind kind; /* for gid(any), and for local with @number as its port */
};

/* A step that the recording implies and does not hold. */
struct implied_step {
	const char *verb; /* or a directive */
	struct field_value values[12];
	const char *prefix; /* of the name of what it makes, or NULL */
	unsigned number; /* that follows @prefix unless it is 0 */
	const char *comment;
	const struct step *before; /* NULL to add it at the end */
};

void scenario_builder__init(struct scenario_builder *builder, const char *source, bool real_peer);
void scenario_builder__clear(struct scenario_builder *builder);

/* Takes @step, and returns it. One with a @before waits for scenario_builder__place_waiting(). */
struct step *scenario_builder__add(struct scenario_builder *builder, struct step *step,
				   const struct step *before);
void scenario_builder__place_waiting(struct scenario_builder *builder);

/* As in ADD_STEP(builder, "rdma_listen", { { "id", .name = "id1" }, { "backlog", 1 } }). */
#define ADD_STEP(builder, ...) \
	scenario_builder__imply(builder, &(struct implied_step){ __VA_ARGS__ })
struct step *scenario_builder__imply(struct scenario_builder *builder,
				     const struct implied_step *implied);

/* Adds a memory line under a new name. */
struct step *scenario_builder__add_memory(struct scenario_builder *builder, uint64_t size);

/* Never NULL: an object that is not known yet has no maker. */
struct built_object *scenario_builder__object(struct scenario_builder *builder, const char *name);

/* The step that made @object, which may be NULL. Or NULL. */
struct step *scenario_builder__maker(struct scenario_builder *builder, const struct object *object);

/* Adds an address handle that leads to this host, and gives its name. */
const char *scenario_builder__add_local_ah(struct scenario_builder *builder, const char *pd);

/* Adds the lines that give the next step the credentials and the device that @event had. */
void scenario_builder__set_scene(struct scenario_builder *builder, const struct event *event);

/*
 * These add the steps for one event. They fail with -EOPNOTSUPP, and the reason, if there are none.
 */
int scenario_builder__add_call(struct scenario_builder *builder, const struct event *call);
int scenario_builder__add_doorbell(struct scenario_builder *builder, const struct event *call);
int scenario_builder__add_completion(struct scenario_builder *builder, const struct event *event);

/* If @resize failed as a CQ does that is too full, fills it, and sets @builder->filler. */
void scenario_builder__fill_cq(struct scenario_builder *builder, const struct event *resize);

/* If @dereg failed as a region does that has a window bound to it, binds one. */
void scenario_builder__bind_window(struct scenario_builder *builder, const struct event *dereg);

/* Gives each connection whose other end was not recorded a local one. */
void scenario_builder__add_stand_ins(struct scenario_builder *builder);
