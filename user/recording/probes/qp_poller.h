/* Watches what costs a data path nothing: the state of QPs, and ports' error counters. */
#pragma once

#include "recording/probes/completion_hooks.h"

struct qp_poller;

/* Reads the counters as they are now. @hooks, which may be NULL, say where QPs need no watching. */
struct qp_poller *qp_poller__new(struct capture *capture, struct qp_tracker *tracker,
				 const struct completion_hooks *hooks);

/* Looks again if it is time to. */
void qp_poller__poll(struct qp_poller *poller);

/*
 * The QP of @pid that an error belongs to, borrowed: its only one with @qp_num, or else the only
 * one of them that has newly entered the error state, or NULL. A @qp_num of 0 is not known.
 */
struct owned_qp *qp_poller__failed_qp(struct qp_poller *poller, uint32_t pid, uint32_t qp_num);

/* Stores what is left to tell since the last look, and frees @poller. */
void qp_poller__finish(struct qp_poller *poller);
