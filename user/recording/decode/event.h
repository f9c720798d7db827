/* A recording as named calls and events, tied to their objects and processes. */
#pragma once

#include "model/diagnosis.h"
#include "model/network.h"
#include "model/notification.h"
#include "model/process.h"
#include "verbs/wire.h"

#define HOST_MAX_SNAPSHOTS 64

/* A host's facts as they were from some moment on. */
struct snapshot {
	uint64_t time_ns;
	json_t *facts;
	struct network *network; /* see snapshot__network() */
};

/* One recording's host. It lives as long as an event of it does. */
struct host {
	const char *name; /* interned */
	char *path; /* of the recording */
	const char *boot_id; /* interned; "" if it is unknown */
	int64_t start_realtime_ns; /* the wall clock when the recording began, or 0 */
	json_t *facts; /* as known at the point that the decoder has reached */
	struct network *network; /* the devices and the network in @facts */
	LIST_OF(struct snapshot) snapshots; /* one for each of the first updates of @facts */
};

/* Reference counted. */
struct object {
	enum object_kind kind;
	char name[24]; /* "qp2": unique in its recording */
	uint32_t file;
	uint64_t handle;
	uint32_t number; /* a QP's or an SRQ's number, an MR's lkey or an MW's rkey */
	const char *device; /* interned, or NULL while it is not known */
	struct object *parent; /* the CM id of a multicast join */
	uint64_t uid; /* the program's name for a CM id, by which requests name their listener */
	uint64_t created_seq; /* 0 if it is older than the recording */
	uint64_t destroyed_seq; /* 0 while it lives */
	GPtrArray *history; /* while it lives: its creation and the latest calls that changed it */
	json_t *failed_request; /* that stopped a QP, until the completion that flushes it */
	void *summary; /* for the decoder's caller, which owns it */
};

enum event_kind {
	EVENT_CALL,
	EVENT_COMPLETION,
	EVENT_CM,
	EVENT_ASYNC,
	EVENT_FINDING,
	EVENT_LOST,
	EVENT_OTHER, /* notes has its "kind" */
};

/* A size that a call granted less of than was asked. */
struct shortfall {
	const struct field *asked_in, *granted_in;
	uint64_t asked, granted;
};

#define EVENT_MAX_OBJECTS 8

/* Reference counted. */
struct event {
	enum event_kind kind;
	struct host *host;
	uint64_t seq;
	uint64_t time_ns;
	uint32_t pid;
	uint32_t tid;
	const char *device; /* interned, or NULL */
	const char *mark; /* the section that it ended in, interned, or NULL */
	const char *consumer; /* interned: the kernel module that made the call, or NULL */
	const struct process *process; /* as it was at that time; never NULL */
	json_t *notes; /* a call's notes or NULL; all that is known of any other event */
	struct network *network; /* see network__at() */
	struct notification *notification; /* see event__notification() */
	struct diagnosis *diagnosis; /* see event__diagnosis() */
	struct object *object; /* what it made or acted on, or NULL */
	GPtrArray *history; /* of a failure: the earlier calls on its objects, or NULL */
	uint8_t snapshots_before; /* how many its host had when the decoder reached it */
	bool failed; /* an errno, an error status or event, a finding or a loss */
	bool background; /* a consumer's, on a connection that no recorded process began */
	bool harmless; /* healthy programs fail in this way too */
	bool recovered; /* harmless because the program tried again and got past it */

	/* Other events only. */
	GArray *shortfalls; /* of struct shortfall, for a short grant; else NULL */
	bool consequence; /* it follows from another failure, which is shown before it */
	uint64_t lost; /* how many events a loss stands for, or 0 if that is unknown */

	/* Calls only. */
	const struct verb *verb; /* NULL if unknown */
	enum form form;
	uint32_t mask; /* the value of the verb's mask_field */
	struct raw_call call;
	const json_t *asked; /* in @notes: the arguments that the kernel did not get as they were */
	size_t use_count;
	struct use {
		const struct field *field;
		struct object *object;
	} uses[EVENT_MAX_OBJECTS];
};

/* A new event with a copy of @record's call or event, not yet tied to anything. */
struct event *event__new(struct host *host, const struct record *record);

struct host *host__new(const char *path);
void host__unref(struct host *host);

/* Takes in facts that were recorded at @time_ns. */
void host__update(struct host *host, json_t *facts, uint64_t time_ns);

/* The devices and the network in @snapshot, read on first use. Borrowed. */
const struct network *snapshot__network(const struct snapshot *snapshot);

/* The device @name, or NULL. It is borrowed until the decoder moves on. */
const struct device *host__device(const struct host *host, const char *name);

/* In bytes. A recording that does not say is taken to have the smallest, 4 KiB. */
uint64_t host__page_size(const struct host *host);

/* False for a @name that is NULL or unknown. */
bool host__is_iwarp(const struct host *host, const char *name);

/* The host's devices and network as its facts had them at @event. Borrowed. */
const struct network *event__host_network(const struct event *event);

/* The network just after @event if that was noted, else as the host's facts have it. Borrowed. */
const struct network *network__at(const struct event *event);

struct event *event__ref(struct event *event);
void event__unref(struct event *event);
struct object *object__ref(struct object *object);
void object__unref(struct object *object);

/* For a variable that is unreffed when it goes out of scope. */
#define event_autoptr __attribute__((cleanup(event__clear))) struct event
void event__clear(struct event **event);

/* A new array that unrefs the events in it. */
GPtrArray *events__new(void);

/* A new event that is no call, at the time and on the host of @near. Takes @notes. */
struct event *event__derive(const struct event *near, enum event_kind kind, json_t *notes);

/* Labels @derived as injected, if @call is. */
void event__copy_labels(struct event *derived, const struct event *call);

/*
 * Its origin, check and cause, which the event owns. They are read from its notes on first use.
 * From then on they are changed here, and event__json() prints them in place of those notes.
 */
struct diagnosis *event__diagnosis(const struct event *event);

/*
 * What a completion, a QP's error, an async or CM event or a rise of counters says, read from its
 * notes on first use. NULL for any other @event, and for NULL.
 */
const struct notification *event__notification(const struct event *event);

/* Failed, and not harmless: what `report --failed` keeps. */
bool event__is_failure(const struct event *event);

/* Whether it is a call of the verb with this name. */
bool event__is(const struct event *event, const char *verb);

/* Whether it is the start of a section of `record --mark`. */
bool event__is_mark(const struct event *event);

/* Whether verbtrace made it happen. */
bool event__is_injected(const struct event *event);

/* The rule by which verbtrace made it happen, or NULL. */
const char *event__rule(const struct event *event);

/* "success", "EINVAL", "IBV_WC_RETRY_EXC_ERR", or a finding's name. Interned. */
const char *event__outcome(const struct event *event);

/* What an event other than a call says, for people, or NULL. */
const char *event__text(const struct event *event);

/* Its "kind" in JSON. */
const char *event__kind_name(const struct event *event);

/* The verb's name, or "unknown". */
const char *event__verb(const struct event *event);

/* False if the call does not carry @field, or its mask says that the field does not count. */
bool event__arg(const struct event *event, const struct field *field, struct value *value);
bool event__reply(const struct event *event, const struct field *field, struct value *value);

/* The same by name. The last two are for numbers. */
bool event__arg_named(const struct event *event, const char *name, struct value *value);
bool event__reply_named(const struct event *event, const char *name, struct value *value);
uint64_t event__arg_number(const struct event *event, const char *name, uint64_t absent);
uint64_t event__reply_number(const struct event *event, const char *name, uint64_t absent);

/* The number that the kernel got for an argument: a provider rounds sizes up. */
uint64_t event__sent(const struct event *event, const struct field *field);

/* The last value of the argument @name in the history of a failure's own object. */
uint64_t event__recall(const struct event *event, const char *name, uint64_t absent);

/* The call that made the object that @call acts on or makes another from, or NULL. */
const struct event *call__creation(const struct event *call);

/* Whether the window that @alloc made may be why @call could not destroy a region. */
bool call__may_have_window(const struct event *call, const struct event *alloc);

/* The object in an argument or reply field, borrowed, or NULL. */
struct object *event__object_in(const struct event *event, const struct field *field);
struct object *event__arg_object(const struct event *event, const char *name);

/* The event as `report --json` prints it, its notes included. A new reference. */
json_t *event__json(const struct event *event);

/* Its "args" or its "reply" alone. A new reference. */
json_t *event__fields_json(const struct event *event, enum direction direction);
