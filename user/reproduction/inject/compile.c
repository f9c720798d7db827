/* Translates a rule into the offsets and numbers that the BPF programs match. */
#include "reproduction/inject/compile.h"

#include <netinet/in.h>
#include <string.h>

#include "model/consumer.h"
#include "reproduction/rule/fault_support.h"
#include "verbs/abi.h"

#define TERMS_OF_IPV6_CONDITION 5 /* the mask, the family, the port, and two for the address */
#define TERMS_OF_GID 2

G_STATIC_ASSERT(INJECT_FORMS == FORM_COUNT);
G_STATIC_ASSERT(INJECT_MAX_TESTS >= RULE_MAX_CONDITIONS * TERMS_OF_IPV6_CONDITION);
G_STATIC_ASSERT(INJECT_MAX_PATCHES >= RULE_MAX_CHANGES * TERMS_OF_GID);

struct term_list {
	struct inject_term *terms;
	__u32 *count;
};

static void copy_places(struct inject_place at[FORM_COUNT], const struct field *field)
{
	for (int form = 0; form < FORM_COUNT; form++) {
		const struct place *place = &field->at[form];

		at[form] = (struct inject_place){ place->part, place->offset, place->size,
						  place->bits };
	}
}

static struct inject_term *add_number(const struct term_list *list, const struct field *field,
				      enum comparison comparison, uint64_t number)
{
	struct inject_term *term = &list->terms[(*list->count)++];

	copy_places(term->at, field);
	term->comparison = comparison;
	term->is_signed = field->type == FIELD_INT;
	term->value = field->type == FIELD_GUID ? GUINT64_TO_BE(number) : number;
	return term;
}

/* Adds @size bytes of an address from @offset on, 8 at a time. */
static void add_bytes(const struct term_list *list, const struct term *source, size_t offset,
		      size_t size)
{
	for (size_t end = offset + size; offset < end; offset += sizeof(uint64_t)) {
		struct inject_term *term = add_number(list, source->field, COMPARE_EQUAL, 0);
		size_t piece = MIN(end - offset, sizeof(uint64_t));

		memcpy(&term->value, source->value.bytes + offset, piece);
		for (int form = 0; form < FORM_COUNT; form++) {
			term->at[form].offset += offset;
			term->at[form].size = term->at[form].size ? piece : 0;
		}
	}
}

#define ADD_MEMBER(list, source, type, member) \
	add_bytes(list, source, offsetof(type, member), sizeof(((type *)NULL)->member))

/* An address that is written without a port stands for any port. */
static void add_sockaddr(const struct term_list *list, const struct term *source)
{
	const struct sockaddr_in *address = (const void *)source->value.bytes;

	ADD_MEMBER(list, source, struct sockaddr_in, sin_family);
	if (address->sin_port)
		ADD_MEMBER(list, source, struct sockaddr_in, sin_port);
	if (address->sin_family == AF_INET)
		ADD_MEMBER(list, source, struct sockaddr_in, sin_addr);
	else
		ADD_MEMBER(list, source, struct sockaddr_in6, sin6_addr);
}

static void add_term(const struct term_list *list, const struct term *source)
{
	if (source->field->type == FIELD_SOCKADDR)
		add_sockaddr(list, source);
	else if (source->field->type == FIELD_GID)
		add_bytes(list, source, 0, sizeof(union ibv_gid));
	else
		add_number(list, source->field, source->comparison, source->value.number);
}

static void compile_terms(const struct rule *rule, struct inject_rule *compiled)
{
	struct term_list tests = { compiled->tests, &compiled->test_count };
	struct term_list patches = { compiled->patches, &compiled->patch_count };

	for (size_t i = 0; i < rule->condition_count; i++) {
		const struct term *condition = &rule->conditions[i];

		/* Without its bit in the mask, a field holds whatever the caller left there. */
		if (condition->field->needs)
			add_number(&tests, fields__named(rule->verb->args, rule->verb->mask_field),
				   COMPARE_ANY_BIT, condition->field->needs);
		add_term(&tests, condition);
	}
	for (size_t i = 0; i < rule->change_count; i++)
		add_term(&patches, &rule->changes[i]);
}

/* An event names its id. That of a multicast join has only the caller's own tag for the join. */
static void compile_cm_event(const struct rule *rule, struct inject_rule *compiled)
{
	const struct cm_fault *fault;

	if (cm_fault__find(rule->verb, rule->event, &fault))
		return;
	compiled->replaces = fault->replaces;
	compiled->status = rule->status;
	copy_places(compiled->cm_token, rule->verb->args);
	if (rule->event != RDMA_CM_EVENT_MULTICAST_ERROR)
		return;
	compiled->cm_token[FORM_PLAIN] =
		(struct inject_place){ .offset = offsetof(struct rdma_ucm_join_ip_mcast, uid),
				       .size = sizeof(uint64_t) };
	compiled->cm_token[FORM_EXTENDED] =
		(struct inject_place){ .offset = offsetof(struct rdma_ucm_join_mcast, uid),
				       .size = sizeof(uint64_t) };
}

void rule__compile(const struct rule *rule, bool by_module, struct inject_rule *compiled)
{
	*compiled = (struct inject_rule){
		.first = rule->first,
		.last = rule->last,
		.step = rule->step,
		.threshold = (uint64_t)(rule->probability * 0x1p32),
		.seed = rule->seed,
		.operation = by_module && !rule__acts_inside(rule) ? verb__operation(rule->verb) :
								     OPERATION_NONE,
		.err = rule->err,
		.delay_ns = rule->delay_ns,
		.effects = rule->breaks_qp ? EFFECT_BREAK_QP : 0,
		.event = rule->event,
		.port = rule->port,
	};
	for (int form = 0; form < FORM_COUNT; form++) {
		compiled->forms[form].route = rule->verb->forms[form].route;
		compiled->forms[form].command = rule->verb->forms[form].command;
	}
	if (*rule->consumer) {
		memset(compiled->forms, 0, sizeof(compiled->forms));
		compiled->forms[FORM_PLAIN].route = RING_ROUTE_KERNEL;
		compiled->forms[FORM_PLAIN].command = consumer_entry__of_verb(rule->verb->name);
	}
	memcpy(compiled->consumer, rule->consumer, sizeof(rule->consumer));
	memcpy(compiled->device, rule->device, sizeof(rule->device));
	memcpy(compiled->nth_step, rule->nth_step, sizeof(rule->nth_step));
	compile_terms(rule, compiled);
	if (rule->event_kind == RULE_CM_EVENT)
		compile_cm_event(rule, compiled);
	if (rule->event_kind == RULE_ASYNC_EVENT)
		compiled->effects |= async_event__is_for_device(rule->event) ? EFFECT_DEVICE_EVENT :
									       EFFECT_OBJECT_EVENT;
}
