/* One step as it runs: what an action reads its arguments from and leaves its results in. */
#pragma once

#include <errno.h>

#include "reproduction/replay/local_devices.h"
#include "reproduction/replay/run.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "verbs/abi.h"

/* What a name stands for. */
struct binding {
	void *object; /* NULL for memory, and once it is destroyed */
	uint64_t properties[PROPERTY_COUNT]; /* memory has its address under PROPERTY_SELF */

	/* Where a QP or an address handle sends to: the primary path, then the alternate. */
	struct ibv_ah_attr paths[2];
	bool has_path[2];
	bool has_sent;
	uint64_t pinned; /* bytes of a region */
	uint64_t charged; /* bytes of the budget for the object and its queues */
	uint64_t max_sge; /* of an SRQ */
	bool on_demand; /* of a region */
	struct rdma_event_channel *channel; /* of an id */
	bool listens;
	struct binding *parent; /* the id of a multicast group */
};

struct held_completion {
	struct ibv_cq *cq;
	struct ibv_wc wc;
};

struct runner {
	struct run_options options;
	struct local_devices *local;
	GHashTable *bindings; /* name -> struct binding */
	GArray *regions;
	GArray *completions; /* struct held_completion: polled, but not asked for yet */
	GArray *cm_events; /* struct rdma_cm_event: likewise */
	uint64_t budget; /* for the next two together */
	uint64_t pinned;
	uint64_t charged;
	bool memlock_short; /* the hard limit is lower than the scenario's */
	bool may_receive; /* a QP has been modified, and so may serve a peer */
	bool exposed; /* a region covers memory that is not the scenario's */
};

struct call {
	struct runner *runner;
	const struct step *step;
	struct ibv_context *context; /* the current one; NULL for the CM's verbs */
	GArray *args; /* of struct operand: the step's as literals; an object is its pointer */
	uint32_t comp_mask;
	union {
		max_align_t alignment;
		uint8_t bytes[1024];
	} attr; /* the verb's attr_type, filled from the arguments and read for the reply */
	GArray *reply; /* of struct operand: what does not come back in @attr */
	struct binding made;
};

/* An argument that is left out is zero. */
const struct value *call__value(const struct call *call, const char *field);
uint64_t call__number(const struct call *call, const char *field);
void *call__object(const struct call *call, const char *field);

/* What the argument names, or NULL. */
struct binding *call__binding(const struct call *call, const char *field);

static inline void *call__attr(struct call *call)
{
	return call->attr.bytes;
}

void call__set_reply(struct call *call, const char *field, uint64_t number);

/* Keeps the new @object and returns 0, or for NULL returns errno. */
int call__made(struct call *call, void *object);

/* The errno of a function that returns 0, an errno of either sign, or -1 with errno set. */
int call__status(int status);

/* When to give up waiting, on the clock of g_get_monotonic_time(). */
int64_t call__deadline(const struct call *call);

/* Waits until @fd can be read. False at @deadline. */
bool fd__wait(int fd, int64_t deadline);

/* Fails if the paths of @binding lead to another host, unless the user allows that. */
int call__check_paths(const struct call *call, const struct binding *binding);

/* Before a step that may let a QP serve a peer: fails if a region would expose this program. */
int call__let_peers_in(struct call *call);

/* Fails with -EPERM, saying how to allow it: the step would @what another host. */
int call__refuse_remote(const char *what);

/*
 * Resolves the step's arguments and fills in the attr. Fails with -ESRCH if an object that it needs
 * was not made.
 */
int call__prepare(struct call *call);

/* Whether the reply is the written one. Appends the values that were asked about to @seen. */
bool call__check_reply(struct call *call, struct step *seen);
