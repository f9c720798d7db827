/* What a run asked for in each section and how each request ended, without the order. */
#pragma once

#include "recording/decode/same_call.h"

struct outcome_count {
	const char *outcome; /* interned: "success", "EINVAL", "IBV_WC_RETRY_EXC_ERR" */
	bool failure;
	uint64_t count;
	struct event *first;
	uint64_t first_ordinal; /* how many times the request had been made before */
};

/* A verb in one section. Moves to different states are different steps. */
struct request_step {
	uint64_t key; /* first, for g_int64_hash() */
	const char *mark; /* interned, or NULL */
	GPtrArray *requests;
	GArray *outcomes; /* of struct outcome_count, over all of them */
};

/* A step with the arguments that every run of a program should repeat. */
struct request {
	uint64_t key; /* first, for g_int64_hash() */
	const char *name; /* interned: the verb, or the kind of event */
	struct event *example; /* the first */
	struct request_step *step;
	guint place; /* among the step's requests */
	uint64_t count;
	GArray *outcomes; /* of struct outcome_count */

	/* Of the other run, or NULL: see diff_match.h. */
	struct request *twin;
	struct request *partner;
};

struct profile {
	const char *path;
	bool by_mark; /* if not, the whole run is one section */
	GPtrArray *marks; /* the interned names of the sections, in order */
	GHashTable *mark_places; /* a name -> its place there, from 1 */
	GPtrArray *requests; /* in the order in which they first came */
	GHashTable *by_key;
	GHashTable *steps; /* a set */
	GHashTable *queries; /* device -> an array of its latest query_device and query_port */
	GPtrArray *traced; /* the first calls that hold a tree of kernel functions */
	bool incomplete; /* calls were lost, or there were too many distinct ones */
	struct host *host;
	struct event *event; /* where limits and hosts are compared: at first, the end */
};

/* A making of a request, by how many came before it, and where to put that event. */
struct making {
	const struct request *request;
	uint64_t ordinal;
	struct event **event;
};

/* @path must outlive @profile, which is to be cleared even if this fails. */
int profile__read(struct profile *profile, const char *path, bool by_mark);
void profile__clear(struct profile *profile);

/* The same request or step in @profile as one of the other run, or NULL. */
struct request *profile__request(const struct profile *profile, const struct request *other);
struct request_step *profile__step(const struct profile *profile, const struct request_step *other);

/* The place of the section @mark from 1, or 0 if the run lacks it. */
guint profile__place(const struct profile *profile, const char *mark);

/* Reads the recording once more, and replaces the event of each struct making that it finds. */
int profile__fetch(const struct profile *profile, const GArray *makings);

/* How often the interned @outcome occurs in @outcomes. */
uint64_t outcomes__count(const GArray *outcomes, const char *outcome);

/* The first failure among @request's outcomes, or NULL. */
const struct outcome_count *request__failure(const struct request *request);
