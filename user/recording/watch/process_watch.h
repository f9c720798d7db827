/*
 * Records how the processes that use RDMA end, and what they were waiting for by then. It looks at
 * their threads and QPs about twice a second, from outside, and stores nothing while all is well.
 */
#pragma once

#include "recording/probes/completion_hooks.h"

struct process_watch;

/* @hooks may be NULL. */
struct process_watch *process_watch__new(struct capture *capture, struct qp_tracker *tracker,
					 struct completion_hooks *hooks);

/*
 * @pid is the first process, or 0 for all. If they were @running, it stores what they hold. With
 * @several, the run goes on when the first has ended.
 */
void process_watch__start(struct process_watch *watch, pid_t pid, bool running, bool several);

void process_watch__on_call(struct process_watch *watch, const struct raw_call *call);
void process_watch__on_record(struct process_watch *watch, const struct ring_header *header);
void process_watch__on_idle(struct process_watch *watch);

/* Stores what the processes that still run are waiting for, and frees @watch. */
void process_watch__finish(struct process_watch *watch);
