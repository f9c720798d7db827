/* What the two ends of a connection say about one failure, and the parts that work it out. */
#pragma once

#include "diagnosis/peers/pair.h"

/* Start it zeroed. */
struct peer_cause {
	const char *id; /* the same for the same kind of cause; NULL while there is none */
	char *cause;
	char *fix;
	bool consequence; /* of another failure in the recordings */
	const struct event *fault; /* the injected call or event that is to blame, or NULL */
};

/* Each returns true, for a caller that stops at the first cause. */
bool peer_cause__blame(struct peer_cause *verdict, const char *id, const char *format, ...)
	G_GNUC_PRINTF(3, 4);
bool peer_cause__add(struct peer_cause *verdict, const char *format, ...) G_GNUC_PRINTF(2, 3);
bool peer_cause__advise(struct peer_cause *verdict, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Blames the rule that acted on @fault. Returns false, and does nothing, if that is NULL. */
bool peer_cause__blame_fault(struct peer_cause *verdict, const struct event *fault);

/* Says that a call of @life's process had failed before its moment @ns, if one had. */
void peer_cause__add_earlier_failure(struct peer_cause *verdict, const struct lifetime *lifetime,
				     uint64_t ns);

/* Moves the verdict into @notes as "cause", "cause_id", "fix", "consequence" and a fault's labels.
 */
void peer_cause__store(struct peer_cause *verdict, json_t *notes);

/* A failed request and the ends that it ran between. */
struct incident {
	const struct fabric *fabric;
	const struct event *event;
	int64_t status; /* enum ibv_wc_status, or UNSET */
	const json_t *request; /* a "work_request", or NULL */
	const struct qp_end *qp; /* or NULL */
	const struct qp_end *peer; /* or NULL */
};

/* The "work_request" of @qp's first error, which may have come with a later event. Or NULL. */
json_t *qp__failed_request(const struct qp_end *qp);

/* The request's enum ibv_wr_opcode, or UNSET. */
int64_t incident__opcode(const struct incident *incident);

/* The enum ibv_access_flags that the request needs at the peer, or 0. */
uint32_t incident__remote_right(const struct incident *incident);

/* diagnosis/peers/completion.c: the cause of an error completion. */
void completion__explain(const struct incident *incident, struct peer_cause *verdict);

/* Whether the ends' path MTUs differ in a way that matters to the request. */
bool completion__check_mtu(const struct incident *incident, struct peer_cause *verdict);

/* diagnosis/peers/completion_retry.c: why no acknowledgement came. */
void completion__explain_silence(const struct incident *incident, struct peer_cause *verdict);

/* diagnosis/peers/completion_memory.c: each returns whether it found the request at fault. */
bool completion__check_local_memory(const struct incident *incident, struct peer_cause *verdict);
bool completion__check_remote_memory(const struct incident *incident, struct peer_cause *verdict);

/* diagnosis/peers/pair_agreement.c: each returns whether the two connected QPs disagree on that. */
bool qps__differ_in_mtu(const struct qp_end *qp, const struct qp_end *peer,
			struct peer_cause *verdict);
bool qps__differ_in_psn(const struct qp_end *sender, const struct qp_end *receiver,
			struct peer_cause *verdict);
bool qps__differ_in_type(const struct qp_end *qp, const struct qp_end *peer,
			 struct peer_cause *verdict);
bool qps__differ_in_gid_type(const struct qp_end *qp, const struct qp_end *peer,
			     struct peer_cause *verdict);

/* Whether @qp's destination lies outside the subnet of its source address. */
bool qp__leaves_subnet(const struct qp_end *qp, struct peer_cause *verdict);

/* The path MTU in bytes, or 0. */
uint32_t qp__mtu(const struct qp_end *qp);

/* diagnosis/peers/peer_cm.c: the cause of a CM event that is an error. @id may be NULL. */
void cm_event__explain(const struct fabric *fabric, const struct event *event,
		       const struct cm_end *id, struct peer_cause *verdict);

/* Whether the process got its connection all the same: by trying again, or from the other side. */
bool cm_event__is_recovered(const struct fabric *fabric, const struct event *event,
			    const struct cm_end *id);
