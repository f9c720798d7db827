/* What can be done to each verb: its driver operation, and the events that go with it. */
#include "reproduction/rule/fault_support.h"

#include <errno.h>
#include <rdma/rdma_cma.h>
#include <string.h>

#include "util/error.h"

#define CM_EVENT(name) RDMA_CM_EVENT_##name
#define CM_BIT(name) (1u << CM_EVENT(name))
#define CONNECTED (CM_BIT(CONNECT_RESPONSE) | CM_BIT(ESTABLISHED))

/* InfiniBand's reason when the peer's program called rdma_reject(). */
#define REJECTED_BY_CONSUMER 28

static const struct cm_fault cm_faults[] = {
	{ "rdma_resolve_addr", CM_EVENT(ADDR_ERROR), -ETIMEDOUT, CM_BIT(ADDR_RESOLVED) },
	{ "rdma_resolve_route", CM_EVENT(ROUTE_ERROR), -ETIMEDOUT, CM_BIT(ROUTE_RESOLVED) },
	{ "rdma_join_multicast", CM_EVENT(MULTICAST_ERROR), -EINVAL, CM_BIT(MULTICAST_JOIN) },
	{ "rdma_connect", CM_EVENT(REJECTED), REJECTED_BY_CONSUMER, CONNECTED },
	{ "rdma_connect", CM_EVENT(UNREACHABLE), -ETIMEDOUT, CONNECTED },
	{ "rdma_connect", CM_EVENT(CONNECT_ERROR), -ECONNRESET, CONNECTED },
	{ "rdma_accept", CM_EVENT(REJECTED), REJECTED_BY_CONSUMER, CM_BIT(ESTABLISHED) },
	{ "rdma_accept", CM_EVENT(CONNECT_ERROR), -ECONNRESET, CM_BIT(ESTABLISHED) },
};

static const char *const operation_verbs[] = {
#define X(verb, subject) [OPERATION_##verb] = #verb,
	INJECT_OPERATIONS(X)
#undef X
};

enum inject_operation verb__operation(const struct verb *verb)
{
	for (size_t i = OPERATION_NONE + 1; i < G_N_ELEMENTS(operation_verbs); i++)
		if (!strcmp(operation_verbs[i], verb->name))
			return i;
	return OPERATION_NONE;
}

int cm_fault__find(const struct verb *verb, int event, const struct cm_fault **fault)
{
	g_autoptr(GString) choices = g_string_new(NULL);

	for (size_t i = 0; i < G_N_ELEMENTS(cm_faults); i++) {
		const char *name = constant_set__name(&cm_event_types, cm_faults[i].event);

		*fault = &cm_faults[i];
		if (cm_faults[i].event == event && !strcmp(cm_faults[i].verb, verb->name))
			return 0;
		g_string_append_printf(choices, "%s%s:event=%s", i ? ", " : "", cm_faults[i].verb,
				       constant_set__shorten(&cm_event_types, name));
	}
	return fail(-EINVAL, "that is no error that answers %s (there are %s)", verb->name,
		    choices->str);
}

/* libibverbs numbers these events as the kernel does. */
static enum inject_subject async_event_subject(int event)
{
	switch (event) {
	case IBV_EVENT_CQ_ERR:
		return SUBJECT_CQ;
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
		return SUBJECT_SRQ;
	case IBV_EVENT_QP_FATAL ... IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		return SUBJECT_QP;
	default:
		return SUBJECT_NONE;
	}
}

bool async_event__is_for_device(int event)
{
	return async_event_subject(event) == SUBJECT_NONE;
}

static bool can_raise(enum inject_operation operation, int event)
{
	enum inject_subject subject = inject_operation__subject(operation);

	if (!async_event__is_for_device(event))
		return subject == async_event_subject(event);
	/* While its context is being made, a program has no queue for events yet. */
	return operation != OPERATION_NONE && operation != OPERATION_get_context &&
	       subject != SUBJECT_DYING;
}

int async_event__check(const struct verb *verb, int event)
{
	g_autoptr(GString) choices = g_string_new(NULL);

	if (event == IBV_EVENT_WQ_FATAL)
		return fail(-EINVAL, "events of a WQ cannot be injected");
	if (can_raise(verb__operation(verb), event))
		return 0;
	for (size_t i = OPERATION_NONE + 1; i < G_N_ELEMENTS(operation_verbs); i++)
		if (can_raise(i, event))
			g_string_append_printf(choices, "%s%s", choices->len ? ", " : "",
					       operation_verbs[i]);
	return fail(-EINVAL, "%s cannot raise that event (these can: %s)", verb->name,
		    choices->str);
}
