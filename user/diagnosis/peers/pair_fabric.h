/* The inside of struct fabric, shared by the files that fill it and search it. */
#pragma once

#include "diagnosis/peers/pair.h"
#include "util/quick_table.h"

struct fabric {
	GStringChunk *strings;
	GPtrArray *recordings;
	GPtrArray *lifetimes; /* it owns those of the finished recordings */
	GPtrArray *qps;
	GHashTable *nodes; /* by machine and device */
	GHashTable *addresses; /* GID or LID -> struct node, or NULL if several have it */
	GHashTable *connections; /* "source destination" -> struct cm_end, or NULL likewise */
	GHashTable *hosts; /* IP address -> a host's name, or NULL likewise */
	GHashTable *listeners; /* a host's name -> a GPtrArray of struct cm_end */
	const struct field *setting_fields[QP_SETTING_COUNT];

	/* Of the recording being fed. */
	struct recording *current;
	struct quick_table files; /* number -> a GQueue of its struct lives */
	GHashTable *live_qps; /* number -> struct qp_end */
	GQueue retired;
	GHashTable *wanted;
};

/* A copy of @text that lasts as long as @fabric, or NULL for NULL. */
const char *fabric__string(struct fabric *fabric, const char *text);

/* Notes that @node has @address. */
void fabric__add_address(struct fabric *fabric, struct node *node, const char *address);

/* What is known of the live @object of @event's recording, made on first use. Or NULL. */
struct lifetime *fabric__lifetime(struct fabric *fabric, const struct event *event,
				  struct object *object);

/* Takes @life out of the live ones. */
void fabric__retire(struct fabric *fabric, struct object *object, uint64_t ns, const char *ending);

/* Applies a call that succeeded. */
void fabric__apply(struct fabric *fabric, const struct event *call);
