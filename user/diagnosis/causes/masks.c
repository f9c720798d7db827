/* Hypotheses on masks: a bit that is missing, or one that is refused. */
#include <errno.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "diagnosis/causes/operand_match.h"
#include "util/json.h"
#include "verbs/abi.h"

static char *full_names(const struct field *field, uint64_t bits)
{
	json_auto_t *names = value__json(field, &(struct value){ .number = bits });
	GString *text = g_string_new(NULL);
	json_t *name;
	size_t i;

	json_array_foreach(names, i, name)
		g_string_append_printf(text, "%s%s", i ? "|" : "", json_string_value(name));
	return g_string_free(text, FALSE);
}

/* The attributes for which zero is no valid value. */
static void fill_attributes(struct hypothesis *hypothesis, uint64_t added)
{
	if (added & IBV_QP_PORT)
		hypothesis__edit(hypothesis, EDIT_ARGUMENT, "port_num", "1");
	if (added & IBV_QP_PATH_MTU)
		hypothesis__edit(hypothesis, EDIT_ARGUMENT, "path_mtu", "256");
	if (!(added & IBV_QP_AV))
		return;
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.port_num", "1");
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.is_global", "1");
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.grh.sgid_index", "gid(ipv4)");
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, "ah_attr.grh.dgid", "gid(ipv4)");
}

/* The hypothesis that @bits, all set or all clear in @given, should be the other way. */
static void flip(GPtrArray *hypotheses, const struct event *call, const struct field *field,
		 uint64_t given, uint64_t bits, enum operand_match to_check)
{
	g_autofree char *changed = value__text(field, &(struct value){ .number = given ^ bits });
	g_autofree char *transition = call__transition(call);
	g_autofree char *names = full_names(field, bits);
	bool missing = !(given & bits);
	struct hypothesis *hypothesis;

	/* A bit may only switch on an attribute whose value is what the check refuses. */
	if (!missing && !to_check)
		hypothesis = hypothesis__add(hypotheses, false,
					     "%s has %s, and the same call succeeds without that",
					     field->name, names);
	else
		hypothesis = hypothesis__add(
			hypotheses, to_check == OPERAND_MATCH_CERTAIN, "%s %s %s, which is %s %s%s",
			field->name, missing ? "lacks" : "has", names,
			missing ? "required" : "refused", transition ? "for " : "here",
			transition ? transition : "");
	hypothesis__advise(hypothesis, "%s %s %s %s", missing ? "add" : "drop", names,
			   missing ? "to" : "from", field->name);
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, field->name, changed);
	if (missing && field->constants == &qp_attr_mask && event__is(call, "modify_qp"))
		fill_attributes(hypothesis, bits);
}

static void on_checked_bits(GPtrArray *hypotheses, const struct event *call,
			    const struct field *field, uint64_t given)
{
	const json_t *check = json__at(call->notes, "check");
	uint64_t bits = (uint64_t)json__number(check, "bits", 0);
	/* The bits are those of the deciding operand. Later values belong to earlier conditions. */
	enum operand_match match =
		operand__match(json_array_get(json__at(check, "values"), 0), field, given);

	if (match && bits && (!(given & bits) || (given & bits) == bits))
		flip(hypotheses, call, field, given, bits, match);
}

static void try_each_bit(GPtrArray *hypotheses, const struct event *call, const struct field *field,
			 uint64_t given)
{
	/*
	 * Without the state, modify_qp would be another call, and its success would prove nothing.
	 */
	uint64_t fixed = field->constants == &qp_attr_mask ? IBV_QP_STATE : 0;
	uint64_t unnamed = given;

	for (const struct constant *bit = field->constants->constants; bit->name; bit++) {
		unnamed &= ~(uint64_t)bit->value;
		if (!((given | fixed) & (uint64_t)bit->value))
			flip(hypotheses, call, field, given, (uint64_t)bit->value,
			     OPERAND_MATCH_NONE);
	}
	if (unnamed)
		flip(hypotheses, call, field, given, unnamed, OPERAND_MATCH_NONE);
	for (const struct constant *bit = field->constants->constants; bit->name; bit++)
		if (given & ~fixed & (uint64_t)bit->value)
			flip(hypotheses, call, field, given, (uint64_t)bit->value,
			     OPERAND_MATCH_NONE);
}

void hypotheses__on_masks(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	for_each_field(field, call->verb->args) {
		if (field->type != FIELD_MASK || !event__arg(call, field, &value))
			continue;
		on_checked_bits(hypotheses, call, field, value.number);
		if (call->call.err != ETIMEDOUT)
			try_each_bit(hypotheses, call, field, value.number);
	}
}
