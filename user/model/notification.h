/* What a device or the CM reports outside of any call, and the reading of its JSON form. */
#pragma once

#include "model/list.h"
#include "model/work_request.h"

enum notification_kind {
	NOTIFICATION_COMPLETION,
	NOTIFICATION_QP_ERROR, /* a QP entered the error state */
	NOTIFICATION_ASYNC,
	NOTIFICATION_CM,
	NOTIFICATION_COUNTERS, /* error counters of a device rose */
	NOTIFICATION_QP_STATE, /* see model/wait.h */
};

/* Where the recorder saw a completion or a QP's error. */
enum notification_source {
	SEEN_UNNAMED,
	SEEN_IN_DRIVER,
	SEEN_IN_PROVIDER,
	SEEN_IN_STATUS_STR,
	SEEN_IN_QP_STATE,
};

/* What the kernel listed, just after a request went unanswered, under its dest_qp_num. */
struct listed_qp {
	bool asked;
	bool found;
	const char *comm; /* NULL for the kernel's own */
	int pid;
	int state; /* enum ibv_qp_state, or UNSET */
};

struct counter_rise {
	const char *name;
	uint64_t rise;
};

/* Its strings are borrowed from its JSON form. */
struct notification {
	enum notification_kind kind;
	enum notification_source source;
	const char *text; /* for people, or NULL */
	int type; /* enum ibv_event_type or enum rdma_cm_event_type, or UNSET */
	int status; /* enum ibv_wc_status or UNSET; of a CM event, its own number */

	/* Completions and QP errors. */
	bool names_qp;
	bool receive;
	const char *wr_id; /* or NULL */
	uint32_t count; /* of the flushes that it stands for */
	struct work_request request;
	struct work_request refused; /* the peer's, if this QP answered that with @status */
	struct listed_qp destination;
	uint64_t still_ns; /* for how long a request that has not failed was unanswered */

	/* CM events. */
	const char *reason; /* the status in words, or NULL */
	const char *kernel_event; /* that librdmacm turned into this one, or NULL */
	uint64_t failed_call; /* the seq of the follow-up call that failed, or 0 */

	LIST_OF(struct counter_rise) rises;

	json_t *json;
};

/* NULL if @json, which may be a stranger's, is another kind of event. It keeps a reference. */
struct notification *notification__read(json_t *json, constant_lookup *lookup);
void notification__free(struct notification *notification);

/* Whether it is a completion with this enum ibv_wc_status. @notification may be NULL. */
bool notification__completes(const struct notification *notification, int status);
