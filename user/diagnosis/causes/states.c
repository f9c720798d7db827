/* Hypotheses on calls that come in the wrong state of their QP, CQ or CM id. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "model/kernel_function.h"
#include "verbs/abi.h"

#define UNKNOWN_STATE UINT64_MAX
#define CM_STATE_PREFIX "RDMA_CM_"

/* As the program last set it. An error may have moved the QP since, unless it is in RESET. */
static uint64_t current_state(const struct event *call)
{
	return event__recall(call, "qp_state",
			     call->object && call->object->created_seq ? IBV_QPS_RESET :
									 UNKNOWN_STATE);
}

static const char *brief_name(const struct constant_set *set, uint64_t value)
{
	const char *name = constant_set__name(set, (int64_t)value);

	return name ? constant_set__shorten(set, name) : "?";
}

static const char *state_name(uint64_t state)
{
	return brief_name(&qp_states, state);
}

char *call__transition(const struct event *call)
{
	uint64_t from = current_state(call);

	if (!event__is(call, "modify_qp") || from == UNKNOWN_STATE)
		return NULL;
	return g_strdup_printf("%s -> %s on this %s QP", state_name(from),
			       state_name(event__arg_number(call, "qp_state", from)),
			       brief_name(&qp_types, event__recall(call, "qp_type", 0)));
}

/* The InfiniBand specification takes a QP through RESET, INIT, RTR and RTS, a step at a time. */
static void on_transition(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t from = current_state(call),
		 to = event__arg_number(call, "qp_state", IBV_QPS_RESET);
	const char *qp = call->object->name;

	/* The call is refused for these in any case, but another check may have come first. */
	if (from > IBV_QPS_ERR || !evidence->check ||
	    !kernel_function__is(KERNEL_CHECK_TRANSITION, evidence->check->frame.function))
		return;
	if (to <= IBV_QPS_RTS && to > from + 1) {
		hypothesis__add(evidence, BY_CHECK, "qp_transition",
				"%s is in %s, and cannot go straight to %s", qp, state_name(from),
				state_name(to));
		evidence__advise(evidence, "move it to %s first", state_name(from + 1));
	} else if (from == IBV_QPS_RESET && to == IBV_QPS_ERR && !evidence->check->has_bits) {
		hypothesis__add(evidence, BY_CHECK, "qp_transition",
				"%s is in RESET, and cannot go to ERR", qp);
		evidence__advise(evidence,
				 "leave the call out: a QP in RESET has nothing to flush");
	} else if (((to == IBV_QPS_INIT || to == IBV_QPS_RTR) && from >= IBV_QPS_RTR) ||
		   (to == IBV_QPS_RTS && from == IBV_QPS_ERR)) {
		hypothesis__add(evidence, BY_CHECK, "qp_transition",
				"%s was already moved to %s, from which it cannot go to %s", qp,
				state_name(from), state_name(to));
		evidence__advise(evidence,
				 "move it to RESET and bring it up again, or leave the call out");
	}
}

static void on_stated_state(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t actual = current_state(call),
		 stated = event__arg_number(call, "cur_qp_state", actual);

	if (actual == UNKNOWN_STATE || stated == actual)
		return;
	hypothesis__add(evidence, BY_GUESS, "stated_state", "cur_qp_state says %s, but %s is in %s",
			state_name(stated), call->object->name, state_name(actual));
	evidence__advise(evidence, "cur_qp_state=%s", state_name(actual));
	evidence__edit(evidence, EDIT_ARGUMENT, "cur_qp_state", "%s", state_name(actual));
}

/* What the driver misses is the TCP connection, which no argument of the call can give. */
static void on_unconnected_iwarp(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const struct check *check = evidence->check;
	const char *rule;

	if (!host__is_iwarp(call->host, call->device) || !check ||
	    !g_strcmp0(check->frame.module, "ib_core"))
		return;
	if (check->relation == RELATION_HAS && check__mentions(check, "core_cap_flags") &&
	    event__arg_number(call, "attr_mask", 0) & (IBV_QP_AV | IBV_QP_PATH_MTU))
		rule = "take no address vector or path MTU: the RDMA CM connects them";
	else if (check->relation == RELATION_LACKS &&
		 event__arg_number(call, "qp_state", IBV_QPS_RESET) == IBV_QPS_RTS)
		rule = "reach RTS only as the RDMA CM connects them";
	else
		return;
	hypothesis__add(evidence, BY_CHECK, "iwarp_without_cm",
			"%s is an iWARP device, whose QPs %s", call->device, rule);
	evidence__advise(evidence,
			 "connect with rdma_connect() and rdma_accept(), as perftest does with -R");
}

/* On iWARP the kernel moves a QP to RTS, unrecorded. A check shows that the history is whole. */
static void on_early_send(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	uint64_t state = current_state(call);

	if (state < IBV_QPS_RTS && evidence->check && !host__is_iwarp(call->host, call->device)) {
		hypothesis__add(evidence, BY_CHECK, "send_before_rts",
				"%s is in %s, and takes sends only once it is in RTS",
				call->object->name, state_name(state));
		evidence__advise(evidence, "move it to RTS before the first send");
	}
}

/* A scenario stands in for unrecorded completions with one more of them than the size asked. */
static void on_full_cq(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const struct check_value *limit = check__value(evidence->check, 1);
	int64_t asked = (int64_t)event__arg_number(call, "cqe", 0);

	if (!limit || evidence->check->relation != RELATION_LESS ||
	    check__value(evidence->check, 0)->value != asked || limit->value != asked + 1 ||
	    limit->constant)
		return;
	hypothesis__add(
		evidence, BY_CHECK, "cq_too_full",
		"%s holds more than %" PRId64
		" completions, and cannot shrink below them. Their number is not recorded: the check shows a replay's",
		call->object->name, asked);
	evidence__advise(evidence, "poll %s first", call->object->name);
	evidence__latest(evidence)->conclusive = true;
}

static const char *cm_state_of(const struct check_value *value)
{
	return value && value->symbol && g_str_has_prefix(value->symbol, CM_STATE_PREFIX) ?
		       value->symbol + strlen(CM_STATE_PREFIX) :
		       NULL;
}

/* The state that @check wanted the id to be in, or NULL. */
static const char *cm_state_wanted(const struct check *check)
{
	const struct check_value *state = check__value(check, 0);

	return cm_state_of(state) && check->relation == RELATION_NOT_EQUAL &&
			       !g_strcmp0(state->field, "state") ?
		       cm_state_of(check__value(check, 1)) :
		       NULL;
}

/* A call that takes several states tests them one after another. */
static void on_cm_state(const struct evidence *evidence)
{
	static const char *const ways[][2] = {
		{ "IDLE", "use a new id" },
		{ "ADDR_RESOLVED", "call it once, after rdma_resolve_addr has given its event" },
		{ "ROUTE_RESOLVED", "call it once, after rdma_resolve_route has given its event" },
	};
	const struct check *check = evidence->check;
	const char *first = cm_state_wanted(check);
	g_autoptr(GString) needed = NULL;

	if (!first)
		return;
	needed = g_string_new(first);
	for (guint i = check->conditions->len; i--;) {
		const char *other = cm_state_wanted(check->conditions->pdata[i]);

		if (other)
			g_string_prepend(g_string_prepend(needed, " or "), first = other);
	}
	hypothesis__add(evidence, BY_CHECK, "cm_state",
			"%s is in the state %s, and %s needs it in %s",
			evidence->call->object->name, cm_state_of(check__value(check, 0)),
			event__verb(evidence->call), needed->str);
	for (size_t i = 0; i < G_N_ELEMENTS(ways); i++)
		if (!strcmp(first, ways[i][0]))
			evidence__advise(evidence, "%s", ways[i][1]);
}

void hypotheses__on_states(const struct evidence *evidence)
{
	const struct event *call = evidence->call;

	if (!call->object || call->call.err != EINVAL)
		return;
	if (event__is(call, "modify_qp")) {
		on_transition(evidence);
		on_stated_state(evidence);
		on_unconnected_iwarp(evidence);
	} else if (event__is(call, "post_send")) {
		on_early_send(evidence);
	} else if (event__is(call, "resize_cq")) {
		on_full_cq(evidence);
	} else if (call->object->kind == OBJECT_CM_ID) {
		on_cm_state(evidence);
	}
}
