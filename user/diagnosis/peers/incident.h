/* One failure that has no failing call, and the parts that work out its cause. */
#pragma once

#include "diagnosis/peers/ends.h"
#include "model/cause.h"
#include "util/clock.h"

/* QPs are polled twice a second, so one may have failed this long before it was found. */
#define POLL_LAG_NS NS_PER_S

struct incident {
	const struct event *event;
	int status; /* enum ibv_wc_status or UNSET; of a CM event, its own number */
	const struct work_request *request;
	const struct qp_end *qp; /* or NULL */
	const struct qp_end *peer; /* or NULL */

	/* The answer. */
	struct cause *cause;
	bool consequence; /* of another failure in the recordings */
	const struct event *fault; /* the injected call or event that is to blame, or NULL */
};

/* Returns whether it found the cause, which it has then set. Otherwise it changes nothing. */
typedef bool incident_check(struct incident *incident);

/* peers.c */

/* Blames the rule that acted on @fault. Returns false, and does nothing, if that is NULL. */
bool incident__blame_fault(struct incident *incident, const struct event *fault);

/* Says that a call of @lifetime's process had failed before its moment @ns, if one had. */
void incident__add_earlier_failure(struct incident *incident, const struct lifetime *lifetime,
				   uint64_t ns);

/* qp_causes.c */

/* The notification that holds the request of @qp's first error, or NULL. */
const struct notification *qp_end__failed_request(const struct qp_end *qp);

/*
 * Whether the driver was seen to stop @qp, with no error of its own, before @peer ran out of
 * retries. rxe in Linux 5.10 does so over a request that it refuses, and sends no answer.
 */
bool qp_end__refused_silently(const struct qp_end *qp, const struct qp_end *peer);

/* Explains an event of a QP, and adds what is known of the QP to @notes. True for a failure. */
bool incident__explain_qp_event(struct incident *incident, json_t *notes);

/* completion_causes.c: the cause of an error completion. */
void incident__explain_completion(struct incident *incident);

/* retry_causes.c: why no acknowledgement came. */
incident_check incident__explain_no_answer;

/* The latest moment at which the request can first have been sent. */
uint64_t incident__first_try_ns(const struct incident *incident);

/* path_causes.c. The incident's QP must be known, and each end is that QP or its peer. */

/* Whether @end's port, GID or MTU was gone during the request. */
bool incident__check_outage(struct incident *incident, const struct qp_end *end);

/* Whether the request's packets were too long for @end's port from the start. */
bool incident__check_port_mtu(struct incident *incident, const struct qp_end *end);

/* Whether the host of @from sends packets for @to to another MAC than that of @to's netdev. */
bool incident__check_neighbour(struct incident *incident, const struct qp_end *from,
			       const struct qp_end *to);

/* Whether small messages passed, and the first one that needs jumbo frames did not. */
incident_check incident__check_sizes;

/* Adds to a cause what may be wrong with the path, where the recordings cannot settle it. */
void incident__add_path_hints(struct incident *incident);

/* cq_causes.c: sets the cause of @event, which is being fed, and notes it at the CQ's QPs. */
void ends__explain_overflow(struct ends *ends, const struct event *event, struct cause *cause);

/* memory_causes.c: the request's keys, rights and bounds. */
incident_check incident__check_local_memory, incident__check_remote_memory, incident__check_bind;

/* mismatches.c: what the two ends, which must both be known, disagree on. */
incident_check incident__check_mtus, incident__check_psns, incident__check_qp_types,
	incident__check_gid_types;

/* Whether the path MTUs differ in a way that matters to the request. */
incident_check incident__check_message_mtu;

/* Whether the QP's destination lies outside the subnet of its source address. */
incident_check incident__check_subnets;

/* cm_causes.c: the cause of a CM event that is an error. @id may be NULL. */
void incident__explain_cm_event(struct incident *incident, const struct cm_end *id);

/* Whether the process got its connection all the same: by trying again, or from the other side. */
bool cm_end__recovered_from(const struct cm_end *id, const struct event *event);
