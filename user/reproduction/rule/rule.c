/* Parses a fault rule, and refuses one that could never do what it says. */
#include "reproduction/rule/rule.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>

#include "model/consumer.h"
#include "reproduction/rule/fault_support.h"
#include "util/clock.h"
#include "util/error.h"
#include "util/text.h"

#define LONGEST_DELAY_NS (3600 * NS_PER_S)
#define LARGEST_ERRNO 4095

/* ERESTARTSYS to ERESTART_RESTARTBLOCK: the kernel acts on these and does not return them. */
#define FIRST_RESTART_ERRNO 512
#define LAST_RESTART_ERRNO 516

enum clause_id {
	CLAUSE_ERROR,
	CLAUSE_DELAY,
	CLAUSE_SET,
	CLAUSE_EVENT,
	CLAUSE_STATUS,
	CLAUSE_PORT,
	CLAUSE_QP,
	CLAUSE_ALLOC,
	CLAUSE_FIRMWARE,
	CLAUSE_FIRST_SELECTOR,
	CLAUSE_DEVICE = CLAUSE_FIRST_SELECTOR,
	CLAUSE_CONSUMER,
	CLAUSE_IF,
	CLAUSE_WHEN,
	CLAUSE_PROB,
	CLAUSE_SEED,
	CLAUSE_COUNT,
};

int rule__parse_errno(const char *text, int *err)
{
	if (errno__parse(text + (*text == '-'), err))
		return -EINVAL;
	if (*err <= 0 || *err > LARGEST_ERRNO ||
	    (*err >= FIRST_RESTART_ERRNO && *err <= LAST_RESTART_ERRNO))
		return fail(-EINVAL, "'%s' is no errno that a call can return", text);
	return 0;
}

static int parse_error(struct rule *rule, const char *text)
{
	return rule__parse_errno(text, &rule->err);
}

static int parse_delay(struct rule *rule, const char *text)
{
	if (!text__parse_duration(text, &rule->delay_ns) || !rule->delay_ns ||
	    rule->delay_ns > LONGEST_DELAY_NS)
		return fail(-EINVAL, "'%s' is no delay from 1ns to 3600s, such as 50ms", text);
	if (!verb__operation(rule->verb))
		return fail(-EINVAL, "%s has no driver operation in which to wait",
			    rule->verb->name);
	return 0;
}

static bool is_address(const struct field *field)
{
	return field->type == FIELD_GID || field->type == FIELD_SOCKADDR;
}

/* Whether the field always lies at a fixed place in a request or a reply. */
static bool is_reachable(const struct verb *verb, const struct field *field)
{
	if (field->applies || verb->forms[FORM_PLAIN].route == ROUTE_MMAP)
		return false;
	for (int form = 0; form < FORM_COUNT; form++)
		if (field->at[form].size)
			return true;
	return false;
}

static int parse_term(const struct verb *verb, const struct field *list, const char *name,
		      const char *value, struct term *term)
{
	g_autofree char *bare_name = g_strstrip(g_strdup(name));
	int err = fields__parse(verb, list, bare_name, &term->field);

	if (err)
		return err;
	if (term->field->type == FIELD_OBJECT)
		return fail(-EINVAL, "%s is an object, whose handle differs from run to run",
			    term->field->name);
	if (!is_reachable(verb, term->field))
		return fail(-EINVAL, "rules cannot reach %s of %s", term->field->name, verb->name);
	return value__parse(term->field, value + strspn(value, " "), &term->value);
}

static bool can_change(const struct field *field)
{
	for (int form = 0; form < FORM_COUNT; form++)
		if (field->at[form].bits)
			return false;
	return field->type != FIELD_SOCKADDR && field->role != ROLE_FD;
}

static int parse_set(struct rule *rule, const char *text)
{
	g_auto(GStrv) sides = g_strsplit(text, "=", 2);
	struct term *change = &rule->changes[rule->change_count];
	int err;

	if (g_strv_length(sides) != 2)
		return fail(-EINVAL, "set= takes FIELD=VALUE");
	if (rule->change_count == RULE_MAX_CHANGES)
		return fail(-EINVAL, "a rule has at most %d set= clauses", RULE_MAX_CHANGES);
	if (!rule->verb->reply)
		return fail(-EINVAL, "%s has no reply to change", rule->verb->name);
	err = parse_term(rule->verb, rule->verb->reply, sides[0], sides[1], change);
	if (err)
		return fail_context(err, "in the reply");
	if (!can_change(change->field))
		return fail(-EINVAL, "%s cannot be changed", change->field->name);
	rule->change_count++;
	return 0;
}

static int check_condition(const struct term *condition)
{
	const struct field *field = condition->field;
	sa_family_t family = ((const struct sockaddr *)condition->value.bytes)->sa_family;

	if ((is_address(field) || field->type == FIELD_GUID) &&
	    condition->comparison != COMPARE_EQUAL)
		return fail(-EINVAL, "%s can only be compared with ==", field->name);
	if (field->type == FIELD_SOCKADDR && family != AF_INET && family != AF_INET6)
		return fail(-EINVAL, "%s can only be compared with an IP address", field->name);
	return 0;
}

static int parse_if(struct rule *rule, const char *text)
{
	static const char *const signs[] = {
		[COMPARE_EQUAL] = "==",	   [COMPARE_UNEQUAL] = "!=", [COMPARE_AT_MOST] = "<=",
		[COMPARE_AT_LEAST] = ">=", [COMPARE_LESS] = "<",     [COMPARE_GREATER] = ">",
		[COMPARE_ANY_BIT] = "&",
	};
	struct term *condition = &rule->conditions[rule->condition_count];
	const char *sign = text + strcspn(text, "=!<>&");
	g_autofree char *name = g_strndup(text, sign - text);

	if (rule->condition_count == RULE_MAX_CONDITIONS)
		return fail(-EINVAL, "a rule has at most %d if= clauses", RULE_MAX_CONDITIONS);
	for (size_t i = 0; i < G_N_ELEMENTS(signs); i++) {
		if (!g_str_has_prefix(sign, signs[i]))
			continue;
		condition->comparison = i;
		rule->condition_count++;
		return parse_term(rule->verb, rule->verb->args, name, sign + strlen(signs[i]), condition) ?:
			       check_condition(condition);
	}
	return fail(-EINVAL, "if= takes a field, one of == != < <= > >= &, and a value");
}

static int parse_event(struct rule *rule, const char *text)
{
	bool is_cm = rule->verb->flags & VERB_CM;
	const struct cm_fault *fault;
	int64_t event;
	int err;

	if (!is_cm && !constant_set__parse(&cm_event_types, text, &event))
		return cm_fault__find(rule->verb, event, &fault);
	err = constant_set__parse(is_cm ? &cm_event_types : &async_event_types, text, &event);
	if (err)
		return err;
	rule->event = event;
	rule->event_kind = is_cm ? RULE_CM_EVENT : RULE_ASYNC_EVENT;
	if (!is_cm)
		return async_event__check(rule->verb, event);
	err = cm_fault__find(rule->verb, event, &fault);
	if (!err && !rule->status)
		rule->status = fault->status;
	return err;
}

static int parse_status(struct rule *rule, const char *text)
{
	gint64 status;

	if (!g_ascii_string_to_signed(text, 10, INT32_MIN, INT32_MAX, &status, NULL) || !status)
		return fail(-EINVAL, "'%s' is no status of an error, such as -110", text);
	rule->status = status;
	return 0;
}

static bool parse_count(const char *text, uint32_t *count)
{
	uint64_t number;

	if (!text__parse_number(text, &number) || !number || number > UINT32_MAX)
		return false;
	*count = number;
	return true;
}

static int parse_port(struct rule *rule, const char *text)
{
	return parse_count(text, &rule->port) ? 0 : fail(-EINVAL, "'%s' is no port number", text);
}

static int parse_qp(struct rule *rule, const char *text)
{
	if (g_ascii_strcasecmp(text, "error"))
		return fail(-EINVAL, "qp= takes only 'error'");
	if (inject_operation__subject(verb__operation(rule->verb)) != SUBJECT_QP)
		return fail(-EINVAL, "qp=error needs a verb that acts on a QP, such as modify_qp");
	rule->breaks_qp = true;
	return 0;
}

static int parse_step(struct rule *rule, enum step_kind kind, const char *text)
{
	if (!parse_count(text, &rule->nth_step[kind]))
		return fail(-EINVAL, "'%s' is no number of %s: they count from 1", text,
			    kind == STEP_FIRMWARE ? "a firmware command" : "an allocation");
	if (rule->verb->forms[FORM_PLAIN].route == ROUTE_OPEN)
		return fail(-EINVAL, "nothing can be failed inside %s", rule->verb->name);
	return 0;
}

static int parse_alloc(struct rule *rule, const char *text)
{
	return parse_step(rule, STEP_ALLOCATION, text);
}

static int parse_firmware(struct rule *rule, const char *text)
{
	return parse_step(rule, STEP_FIRMWARE, text);
}

static int parse_device(struct rule *rule, const char *text)
{
	if (!*text || strlen(text) >= RULE_DEVICE_BYTES || strchr(text, '/') || *text == '.')
		return fail(-EINVAL, "'%s' is no device name", text);
	if ((rule->verb->flags & VERB_CM) || rule->verb->forms[FORM_PLAIN].route == ROUTE_OPEN)
		return fail(-EINVAL, "the device is not known when %s is called", rule->verb->name);
	g_strlcpy(rule->device, text, sizeof(rule->device));
	return 0;
}

static int parse_consumer(struct rule *rule, const char *text)
{
	enum consumer_entry entry = consumer_entry__of_verb(rule->verb->name);

	if (strlen(text) >= sizeof(rule->consumer) ||
	    !g_regex_match_simple("^[\\w-]+$", text, G_REGEX_RAW, 0))
		return fail(-EINVAL, "'%s' is no name of a kernel module", text);
	if (entry < CONSUMER_FIRST_VERB || entry == CONSUMER_ENTRY_COUNT)
		return fail(
			-EINVAL,
			"consumer= goes with the verbs of PDs, CQs, QPs and SRQs and with alloc_mr, and not with %s",
			rule->verb->name);
	g_strlcpy(rule->consumer, text, sizeof(rule->consumer));
	g_strdelimit(rule->consumer, "-", '_');
	return 0;
}

/* As strace has it: FIRST[..LAST][+[STEP]]. */
static int parse_when(struct rule *rule, const char *text)
{
	g_autofree char *first = g_strdup(text);
	char *step = strchr(first, '+');
	char *last;

	if (step)
		*step++ = '\0';
	last = strstr(first, "..");
	if (last)
		*last = '\0';
	if (!parse_count(first, &rule->first) || (last && !parse_count(last + 2, &rule->last)) ||
	    (step && *step && !parse_count(step, &rule->step)) || rule->last < rule->first)
		return fail(-EINVAL,
			    "when= counts from 1 and takes N, N+, N+STEP, N..M or N..M+STEP");
	if (!last && !step)
		rule->last = rule->first;
	return 0;
}

static int parse_prob(struct rule *rule, const char *text)
{
	char *end;

	rule->probability = g_ascii_strtod(text, &end);
	if (*end || !(rule->probability > 0 && rule->probability <= 1))
		return fail(-EINVAL, "'%s' is no probability above 0 and up to 1", text);
	return 0;
}

static int parse_seed(struct rule *rule, const char *text)
{
	return text__parse_number(text, &rule->seed) ? 0 : fail(-EINVAL, "'%s' is no seed", text);
}

static const struct clause {
	const char *key;
	int (*parse)(struct rule *rule, const char *text);
	bool repeats;
} clauses[CLAUSE_COUNT] = {
	[CLAUSE_ERROR] = { "error", parse_error, false },
	[CLAUSE_DELAY] = { "delay", parse_delay, false },
	[CLAUSE_SET] = { "set", parse_set, true },
	[CLAUSE_EVENT] = { "event", parse_event, false },
	[CLAUSE_STATUS] = { "status", parse_status, false },
	[CLAUSE_PORT] = { "port", parse_port, false },
	[CLAUSE_QP] = { "qp", parse_qp, false },
	[CLAUSE_ALLOC] = { "alloc", parse_alloc, false },
	[CLAUSE_FIRMWARE] = { "firmware", parse_firmware, false },
	[CLAUSE_DEVICE] = { "device", parse_device, false },
	[CLAUSE_CONSUMER] = { "consumer", parse_consumer, false },
	[CLAUSE_IF] = { "if", parse_if, true },
	[CLAUSE_WHEN] = { "when", parse_when, false },
	[CLAUSE_PROB] = { "prob", parse_prob, false },
	[CLAUSE_SEED] = { "seed", parse_seed, false },
};

static int parse_clause(struct rule *rule, const char *text, bool given[CLAUSE_COUNT])
{
	size_t length = strcspn(text, "=");
	g_autofree char *key = g_strstrip(g_ascii_strdown(text, length));
	g_autofree char *value = g_strstrip(g_strdup(text + length + !!text[length]));
	struct suggestion suggestion = { .word = key };
	g_autofree char *hint = NULL;

	if (!text[length])
		return fail(-EINVAL, "'%s' is not of the form KEY=VALUE", text);
	for (int id = 0; id < CLAUSE_COUNT; id++) {
		suggestion__offer(&suggestion, clauses[id].key);
		if (strcmp(key, clauses[id].key))
			continue;
		if (given[id] && !clauses[id].repeats)
			return fail(-EINVAL, "%s= is given twice", key);
		given[id] = true;
		if (id < CLAUSE_FIRST_SELECTOR)
			g_snprintf(strchr(rule->actions, 0),
				   sizeof(rule->actions) - strlen(rule->actions), ":%s=%s", key,
				   value);
		return clauses[id].parse(rule, value);
	}
	hint = suggestion__hint(&suggestion);
	return fail(-EINVAL, "unknown clause '%s='%s", key, hint);
}

/* GIDs and socket addresses hold colons, so there a colon ends the clause only before a "=". */
static size_t clause_length(const char *text)
{
	g_autofree char *key = g_strstrip(g_ascii_strdown(text, strcspn(text, "=")));
	size_t length = strcspn(text, ":");

	if (strcmp(key, "if") != 0 && strcmp(key, "set") != 0)
		return length;
	while (text[length]) {
		size_t next = length + 1 + strcspn(text + length + 1, ":=");

		if (text[next] == '=')
			break;
		length = next;
	}
	return length;
}

static bool is_system_call(const struct verb *verb)
{
	for (int form = 0; form < FORM_COUNT; form++) {
		enum route route = verb->forms[form].route;

		if (route && route != ROUTE_CLOSE && route != ROUTE_LIBRARY)
			return true;
	}
	return false;
}

static int check_clauses(const struct rule *rule, const bool given[CLAUSE_COUNT])
{
	bool follows_success = given[CLAUSE_SET] || given[CLAUSE_EVENT] || given[CLAUSE_QP];
	bool acts_outside = given[CLAUSE_ERROR] || given[CLAUSE_DELAY] || follows_success;

	if (!acts_outside && !rule__acts_inside(rule))
		return fail(
			-EINVAL,
			"it has no action: add error=, delay=, set=, event=, qp=, alloc= or firmware=");
	if (acts_outside + given[CLAUSE_ALLOC] + given[CLAUSE_FIRMWARE] > 1)
		return fail(-EINVAL, "alloc= and firmware= go with no other action in one rule");
	if (given[CLAUSE_ERROR] && follows_success)
		return fail(-EINVAL, "set=, event= and qp= need a call that succeeds: drop error=");
	if (given[CLAUSE_STATUS] && rule->event_kind != RULE_CM_EVENT)
		return fail(-EINVAL, "status= needs a CM event");
	if (given[CLAUSE_PORT] &&
	    (rule->event_kind != RULE_ASYNC_EVENT || !async_event__is_for_device(rule->event)))
		return fail(-EINVAL, "port= needs an event of a port");
	if (given[CLAUSE_CONSUMER] && (follows_success || rule__acts_inside(rule)))
		return fail(-EINVAL, "consumer= goes only with error= and delay=");
	if (!given[CLAUSE_CONSUMER] && !is_system_call(rule->verb))
		return fail(-EINVAL, "only the kernel's own users call %s: name one with consumer=",
			    rule->verb->name);
	if (given[CLAUSE_SEED] && !given[CLAUSE_PROB])
		return fail(-EINVAL, "seed= needs prob=");
	return 0;
}

static int parse_verb(struct rule *rule, const char *name)
{
	int err = verb__parse(name, &rule->verb);

	if (err || is_system_call(rule->verb) || verb__operation(rule->verb))
		return err;
	return fail(-EINVAL, "%s is no call that the kernel can refuse", rule->verb->name);
}

static int parse(struct rule *rule, const char *text)
{
	size_t length = strcspn(text, ":");
	g_autofree char *name = g_strchomp(g_strndup(text, length));
	bool given[CLAUSE_COUNT] = { 0 };
	int err = parse_verb(rule, name);

	while (!err && text[length]) {
		g_autofree char *clause = NULL;

		text += length + 1;
		length = clause_length(text);
		clause = g_strndup(text, length);
		err = parse_clause(rule, clause, given);
	}
	return err ?: check_clauses(rule, given);
}

int rule__parse(struct rule **result, const char *text)
{
	struct rule rule = {
		.first = 1, .last = UINT32_MAX, .step = 1, .probability = 1, .port = 1
	};
	int err;

	*result = NULL;
	if (g_strlcpy(rule.text, text, sizeof(rule.text)) > RULE_MAX_LENGTH)
		return fail(-EINVAL, "a rule has at most %d characters", RULE_MAX_LENGTH);
	err = parse(&rule, g_strstrip(rule.text));
	if (err)
		return fail_context(err, "rule '%s'", text);
	*result = g_memdup2(&rule, sizeof(rule));
	return 0;
}

char *rule__for_call(const struct rule *rule, unsigned nth)
{
	return g_strdup_printf("%s%s:when=%u", rule->verb->name, rule->actions, nth);
}

bool rule__falsifies_number(const char *text)
{
	g_autofree struct rule *rule = NULL;

	if (!text || rule__parse(&rule, text))
		return false;
	for (size_t i = 0; i < rule->change_count; i++)
		if (rule->changes[i].field->role == ROLE_QP_NUM ||
		    rule->changes[i].field->role == ROLE_KEY)
			return true;
	return false;
}
