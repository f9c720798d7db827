/* What a run asked for and how each request ended, without the order. */
#pragma once

#include "recording/decode/same_call.h"

struct outcome_count {
	const char *outcome; /* interned: "success", "EINVAL", "IBV_WC_RETRY_EXC_ERR" */
	bool failure;
	uint64_t count;
	uint64_t first_seq;
	uint64_t first_ordinal; /* how many times the request had been made before */
};

struct request {
	uint64_t key; /* first, for g_int64_hash() */
	const char *name; /* interned: the verb, or the kind of event */
	struct event *example; /* the first */
	uint64_t count;
	GArray *outcomes; /* of struct outcome_count */
};

struct profile {
	const char *path;
	GPtrArray *requests; /* in the order in which they first came */
	GHashTable *by_key;
	GHashTable *queries; /* device -> an array of its latest query_device and query_port */
	bool incomplete; /* calls were lost, or there were too many distinct ones */

	/* The place that is compared: at first the end, and after profile__visit() that event. */
	struct event *event;
	struct host *host;
};

/* @path must outlive @profile, which is to be cleared even if this fails. */
int profile__read(struct profile *profile, const char *path);
void profile__clear(struct profile *profile);

struct request *profile__find(const struct profile *profile, uint64_t key);

/* Reads the recording again, up to the making of @request that @ordinal others came before. */
int profile__visit(struct profile *profile, const struct request *request, uint64_t ordinal);

/* How often @request, which may be NULL, ended in the interned @outcome. */
uint64_t request__count(const struct request *request, const char *outcome);
