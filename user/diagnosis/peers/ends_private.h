/* The inside of struct ends, shared by the files that fill it. */
#pragma once

#include "diagnosis/peers/ends.h"
#include "util/quick_table.h"

extern const char *const qp_setting_fields[QP_SETTING_COUNT];

struct ends {
	GStringChunk *strings;
	GHashTable *index;
	GPtrArray *owned; /* recordings and adapters */
	GPtrArray *events; /* that those refer to */
	GPtrArray *lifetimes; /* that are in the index */
	GPtrArray *qps;
	const struct field *setting_fields[QP_SETTING_COUNT];

	/* Of the recording being fed. */
	struct recording *current;
	struct quick_table files; /* number -> a GQueue of its live struct lifetimes */
	GHashTable *live_qps; /* number -> struct qp_end */
	GQueue retired;
	GHashTable *wanted;
	unsigned held_events;
};

/* Notes that @adapter has @address. */
void ends__add_address(struct ends *ends, struct adapter *adapter, const char *address);

/* What is known of the live object of @event, made on first use. Or NULL. */
struct lifetime *ends__lifetime(struct ends *ends, const struct event *event);

/* Takes @object out of the live ones. */
void ends__retire(struct ends *ends, struct object *object, uint64_t ns, const char *ending);

/* Applies a call that succeeded. */
void ends__apply(struct ends *ends, const struct event *call);
