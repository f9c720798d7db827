/* Finds what a call does to a QP. The recorder asks this of each call, so it must be quick. */
#pragma once

#include "verbs/wire.h"

#define QP_CALL_LAYOUTS 16

enum qp_step {
	QP_UNTOUCHED,
	QP_CREATED,
	QP_MODIFIED,
	QP_DESTROYED,
};

/* The fields lie in the call. One that it lacks reads as 0. */
struct qp_call {
	uint64_t layout;
	enum qp_step step;
	struct wire_span handle;
	struct wire_span qp_num, type; /* of a creation */
	struct wire_span mask, state, dest_qp_num; /* the last two count only with their bits */
};

/* Start with zeros. */
struct qp_calls {
	struct qp_call known[QP_CALL_LAYOUTS];
};

/* For a successful call. The result lasts as long as @record, and until the next is found. */
const struct qp_call *qp_calls__find(struct qp_calls *calls, const struct record *record);
