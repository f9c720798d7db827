/*
 * A fault rule, such as "modify_qp:error=ENETUNREACH:if=qp_state==RTR:when=2+": see docs/inject.md.
 */
#pragma once

#include "inject_rules.h"
#include "verbs/value.h"

#define RULE_MAX_LENGTH 1024
#define RULE_MAX_CONDITIONS 4
#define RULE_MAX_CHANGES 4
#define RULE_DEVICE_BYTES (INJECT_DEVICE_WORDS * sizeof(uint64_t))

/* An if= on an argument, or a set= on a reply, whose comparison is COMPARE_EQUAL. */
struct term {
	const struct field *field;
	enum comparison comparison;
	struct value value;
};

enum rule_event {
	RULE_NO_EVENT,
	RULE_CM_EVENT, /* the event that answers the call becomes this error */
	RULE_ASYNC_EVENT, /* the program gets this event when the call has succeeded */
};

struct rule {
	char text[RULE_MAX_LENGTH + 1]; /* as it was written */
	char actions[RULE_MAX_LENGTH + 1]; /* its clauses that are actions, each after a colon */
	const struct verb *verb;

	/* Which calls. Those that pass the device and the conditions are counted from 1. */
	char device[RULE_DEVICE_BYTES]; /* or "" */
	char consumer[CONSUMER_NAME_WORDS *
		      sizeof(uint64_t)]; /* a kernel module, or "" for programs */
	size_t condition_count;
	struct term conditions[RULE_MAX_CONDITIONS];
	uint32_t first, last, step;
	double probability;
	uint64_t seed;

	/* What happens to them. */
	int err; /* a positive errno, or 0 */
	uint64_t delay_ns;
	size_t change_count;
	struct term changes[RULE_MAX_CHANGES];
	enum rule_event event_kind;
	int event; /* an enum rdma_cm_event_type or an enum ibv_event_type */
	int status; /* of a CM event */
	uint32_t port; /* of an async event for a port */
	bool breaks_qp;
	uint32_t nth_step[STEP_KINDS]; /* the allocation or firmware command that fails, or 0 */
};

static inline bool rule__acts_inside(const struct rule *rule)
{
	return rule->nth_step[STEP_ALLOCATION] || rule->nth_step[STEP_FIRMWARE];
}

/* Needs no root and no RDMA. g_free() *@result. A failure's message quotes the rule. */
int rule__parse(struct rule **result, const char *text);

/* Reads what error= takes into a positive errno. */
int rule__parse_errno(const char *text, int *err);

/*
 * The text of a rule with @rule's actions that hits only the @nth call (from 1) of its verb, on
 * any device: what repeats one injected call in another program. The caller frees it.
 */
char *rule__for_call(const struct rule *rule, unsigned nth);

/* Whether the rule with this @text, which may be NULL or a stranger's, sets a QP number or a key.
 */
bool rule__falsifies_number(const char *text);
