/* What the watch shares with the two files that look at threads and at QPs. */
#pragma once

#include "model/wait.h"
#include "recording/watch/pace.h"
#include "recording/watch/process_watch.h"
#include "wait_records.h"

/* A thread or a QP, from one look to the next. */
struct watched {
	const char *device; /* interned; NULL for a thread */
	uint32_t number; /* of the QP or the thread */
	uint32_t pid;
	bool older; /* than the recording */

	struct wait wait;
	json_t *details; /* further keys of its event */
	uint64_t since, seen; /* the first and the latest look that found it so */
	bool suspect; /* healthy programs do not stay like this for long */
	bool stored; /* as stalled */
	union {
		struct {
			uint64_t runtime, call_start;
			bool examined, returned;
		} thread;
		struct {
			uint64_t progress, rnr_mark; /* these change when something happens */
			uint64_t retries; /* the device's count when it came to stand still */
			uint64_t refused, peer_missed; /* times */
			bool sent;
		} qp;
	};
};

struct process_watch {
	struct capture *capture;
	struct qp_tracker *tracker;
	struct completion_hooks *hooks;
	uint32_t first_pid;
	bool attached; /* to a first process that was running */
	bool several;
	bool over; /* that process has ended */
	GHashTable *users; /* the set of pids that have used RDMA */
	GHashTable *ended; /* the set of those whose end has been stored, until it is complete */
	GHashTable *watched; /* a set of struct watched */
	uint64_t now; /* of the look in progress */
	struct pace pace;
	uint32_t last_caller; /* the thread whose call was noted last */
};

/* Its entry, made on first use. NULL if @pid is not watched. */
struct watched *process_watch__find(struct process_watch *watch, uint32_t pid, const char *device,
				    uint32_t number);

/* Notes that this look has seen @it, which has @moved since the last one or not. */
void process_watch__saw(struct process_watch *watch, struct watched *it, bool moved);

void process_watch__look_at_threads(struct process_watch *watch);
void process_watch__look_at_qps(struct process_watch *watch, const char *name);
