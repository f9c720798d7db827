/* One step of a scenario: its arguments and what it should give. */
#include "reproduction/scenario/step.h"

#include <rdma/rdma_cma.h>
#include <string.h>

#include "reproduction/scenario/directive.h"

struct step *step__new(const struct verb *verb)
{
	struct step *step = g_new0(struct step, 1);

	step->verb = verb;
	step->args = operands__new();
	step->reply = operands__new();
	return step;
}

struct step *step__copy(const struct step *step)
{
	struct step *copy = g_memdup2(step, sizeof(*step));

	copy->args = g_array_copy(step->args);
	copy->reply = g_array_copy(step->reply);
	copy->text = g_strdup(step->text);
	copy->comment = g_strdup(step->comment);
	return copy;
}

void step__free(struct step *step)
{
	if (!step)
		return;
	g_array_unref(step->args);
	g_array_unref(step->reply);
	g_free(step->text);
	g_free(step->comment);
	g_free(step);
}

bool step__is(const struct step *step, const char *name)
{
	return !strcmp(step->verb->name, name);
}

bool step__is_call(const struct step *step)
{
	return !directive__named(step->verb->name);
}

struct operand *step__arg(const struct step *step, const char *field)
{
	return operands__find(step->args, field);
}

uint64_t step__number(const struct step *step, const char *field)
{
	const struct operand *operand = step__arg(step, field);

	return operand && operand->kind == OPERAND_LITERAL ? operand->value.number : 0;
}

const char *step__reference(const struct step *step, const char *field)
{
	const struct operand *operand = step__arg(step, field);

	return operand && operand->kind == OPERAND_REFERENCE ? operand->name : NULL;
}

char *step__get(const struct step *step, const char *field)
{
	const struct operand *operand = step__arg(step, field);
	GString *text;

	if (!operand)
		return NULL;
	text = g_string_new(NULL);
	operand__format(text, operand);
	return g_string_free(text, FALSE);
}

int step__set(struct step *step, const char *name, const char *text)
{
	const struct field *field;
	struct operand operand;
	int err;

	err = fields__parse(step->verb, step->verb->args, name, &field);
	if (err)
		return err;
	if (!text) {
		const struct operand *old = step__arg(step, field->name);

		if (old)
			g_array_remove_index(step->args,
					     old - &g_array_index(step->args, struct operand, 0));
		return 0;
	}
	err = operand__parse(&operand, field, text);
	if (!err)
		operands__put(step->args, &operand);
	return err;
}

void step__set_number(struct step *step, const char *field, uint64_t number)
{
	operands__put(step->args,
		      &(struct operand){ .field = fields__named(step->verb->args, field),
					 .value.number = number });
}

void step__set_reference(struct step *step, const char *field, const char *name, uint64_t offset)
{
	struct operand operand = { .field = fields__named(step->verb->args, field) };

	operand__refer(&operand, name, offset);
	operands__put(step->args, &operand);
}

const struct field *verb__outcome_field(const struct verb *verb)
{
	for_each_field(field, verb->reply)
		if (field->constants == &wc_statuses || field->constants == &cm_event_types ||
		    field->constants == &async_event_types)
			return field;
	return NULL;
}

/* Whether @value of that field is an error. */
static bool is_error(const struct field *field, uint64_t value)
{
	const char *name = constant_set__name(field->constants, value);

	if (field->constants == &wc_statuses)
		return value != IBV_WC_SUCCESS;
	if (field->constants == &cm_event_types &&
	    (value == RDMA_CM_EVENT_UNREACHABLE || value == RDMA_CM_EVENT_REJECTED ||
	     value == RDMA_CM_EVENT_DEVICE_REMOVAL))
		return true;
	return name && (strstr(name, "_ERR") || strstr(name, "_FATAL"));
}

static const struct operand *written_outcome(const struct step *step)
{
	const struct field *field = verb__outcome_field(step->verb);

	return field ? operands__find(step->reply, field->name) : NULL;
}

bool step__should_fail(const struct step *step)
{
	const struct operand *outcome = written_outcome(step);

	return step->err || (outcome && is_error(outcome->field, outcome->value.number));
}

enum object_kind step__creates(const struct step *step)
{
	const struct operand *outcome = written_outcome(step);

	if (!step__is(step, "rdma_get_cm_event"))
		return verb__creates(step->verb);
	return outcome && outcome->value.number == RDMA_CM_EVENT_CONNECT_REQUEST ? OBJECT_CM_ID :
										   OBJECT_NONE;
}

unsigned step__port_of(const struct step *step, const struct field *field)
{
	const char *name = "port_num";

	if (g_str_has_prefix(field->name, "ah_attr."))
		name = "ah_attr.port_num";
	else if (g_str_has_prefix(field->name, "alt_ah_attr."))
		name = "alt_ah_attr.port_num";
	return step__number(step, name) ?: 1;
}

uint64_t step__sge_count(const struct step *step)
{
	if (step__arg(step, "num_sge"))
		return step__number(step, "num_sge");
	return step__arg(step, "sg_list.addr") || step__arg(step, "sg_list.length");
}
