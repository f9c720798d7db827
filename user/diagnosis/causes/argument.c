/* Hypotheses on one argument's value: from the operands of the check, or else by trial. */
#include <errno.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "diagnosis/causes/operand_match.h"
#include "util/json.h"

#define TRIAL_ROUNDS 4

/* What the check says of an argument: how it is wrong, and the nearest value that passes. */
struct objection {
	const char *phrase;
	int64_t accepted;
};

static bool is_number(const struct field *field)
{
	return field->type == FIELD_UINT || field->type == FIELD_INT || field->type == FIELD_ENUM;
}

static char *number_text(const struct field *field, uint64_t number)
{
	return value__text(field, &(struct value){ .number = number });
}

static bool object_to(const char *relation, bool flipped, int64_t limit,
		      struct objection *objection)
{
	static const struct {
		const char *relation, *flipped, *phrase;
		int step;
	} relations[] = {
		{ ">", "<", "over the limit of", 0 },	 { ">=", "<=", "and must be below", -1 },
		{ "<", ">", "under the minimum of", 0 }, { "<=", ">=", "and must be above", 1 },
		{ "!=", "!=", "and must be", 0 },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(relations); i++) {
		if (strcmp(relation, flipped ? relations[i].flipped : relations[i].relation) != 0)
			continue;
		objection->phrase = relations[i].phrase;
		return !__builtin_add_overflow(limit, relations[i].step, &objection->accepted);
	}
	return false;
}

static void advise_value(struct hypothesis *hypothesis, const struct field *field, uint64_t number)
{
	g_autofree char *text = number_text(field, number);

	hypothesis__advise(hypothesis, "%s=%s", field->name, text);
	g_array_set_size(hypothesis->edits, 0);
	hypothesis__edit(hypothesis, EDIT_ARGUMENT, field->name, text);
}

/* The limits of the CM's calls are not those of the device that an id happens to be bound to. */
static const char *limiting_device(const struct event *call)
{
	return call->verb->flags & VERB_CM ? NULL : call->device;
}

/* "RC, UC, UD", or NULL unless @given and some of the range have names. The caller frees it. */
static char *names_within(const struct field *field, int64_t given, int64_t low, int64_t high)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (field->type != FIELD_ENUM || !constant_set__name(field->constants, given))
		return NULL;
	for (const struct constant *each = field->constants->constants; each->name; each++)
		if (each->value >= low && each->value <= high)
			g_string_append_printf(names, "%s%s", names->len ? ", " : "",
					       constant_set__shorten(field->constants, each->name));
	return names->len ? g_strdup(names->str) : NULL;
}

static void on_range(GPtrArray *hypotheses, const json_t *check, const struct field *field,
		     int64_t given, bool certain)
{
	int64_t low = json__number(check, "range.low", 0),
		high = json__number(check, "range.high", 0);
	g_autofree char *text = number_text(field, (uint64_t)given);
	bool outside = json__is_text(check, "relation", "outside");
	g_autofree char *names = outside ? names_within(field, given, low, high) : NULL;
	struct hypothesis *hypothesis =
		names ? hypothesis__add(hypotheses, certain, "%s is %s, and must be one of %s here",
					field->name, text, names) :
			hypothesis__add(hypotheses, certain,
					"%s is %s, and must lie %s %" G_GINT64_FORMAT
					" to %" G_GINT64_FORMAT,
					field->name, text, outside ? "within" : "outside", low,
					high);

	advise_value(hypothesis, field,
		     outside ? (uint64_t)CLAMP(given, low, high) : (uint64_t)low - 1);
}

/* A number that names no constant is comparable only with the number behind the bound's name. */
static char *bound_text(const struct field *field, uint64_t given, int64_t bound)
{
	const char *name =
		field->type == FIELD_ENUM ? constant_set__name(field->constants, bound) : NULL;

	if (name && !constant_set__name(field->constants, (int64_t)given))
		return g_strdup_printf("%s = %" G_GINT64_FORMAT, name, bound);
	return number_text(field, (uint64_t)bound);
}

static void on_comparison(GPtrArray *hypotheses, const struct evidence *evidence,
			  const struct field *field, uint64_t given, size_t side)
{
	const json_t *check = json__at(evidence->call->notes, "check");
	const json_t *operand = json_array_get(json__at(check, "values"), side);
	const json_t *limit = json_array_get(json__at(check, "values"), !side);
	g_autofree char *text = number_text(field, given);
	g_autofree char *source = NULL, *bound = NULL;
	const char *device = limiting_device(evidence->call);
	enum operand_match match = operand__match(operand, field, given);
	bool certain = match == OPERAND_MATCH_CERTAIN;
	struct objection objection;
	struct hypothesis *hypothesis;

	if (!match)
		return;
	if (json__at(check, "range") && !side) {
		on_range(hypotheses, check, field, (int64_t)given, certain);
		return;
	}
	if (!limit || !object_to(json__text(check, "relation", ""), side,
				 json__number(limit, "value", 0), &objection))
		return;
	bound = bound_text(field, given, json__number(limit, "value", 0));
	source = json__flag(limit, "constant") ?
			 g_strdup("") :
			 g_strdup_printf(" (%s)", json__text(limit, "name", "?"));
	hypothesis = hypothesis__add(hypotheses, certain, "%s is %s, %s %s%s%s%s", field->name,
				     text, objection.phrase, bound, source, device ? " on " : "",
				     device ? device : "");
	advise_value(hypothesis, field, (uint64_t)objection.accepted);
}

void hypotheses__on_arguments(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	for_each_field(field, call->verb->args) {
		if (!is_number(field) || !event__arg(call, field, &value))
			continue;
		on_comparison(hypotheses, evidence, field, value.number, 0);
		on_comparison(hypotheses, evidence, field, value.number, 1);
	}
}

void hypothesis__settle(struct hypothesis *hypothesis, const struct event *call, uint64_t accepted)
{
	const struct field *field = hypothesis->search;
	g_autofree char *refused = number_text(field, hypothesis->refused);
	g_autofree char *nearest = number_text(field, accepted);

	g_free(hypothesis->cause);
	hypothesis->cause = g_strdup_printf(
		"%s is %s, which %s refuses; the nearest value that it took in replays is %s",
		field->name, refused, limiting_device(call) ?: "the kernel", nearest);
	hypothesis->accepted = accepted;
	advise_value(hypothesis, field, accepted);
}

static void try_number(GPtrArray *hypotheses, const struct event *call, const struct field *field,
		       uint64_t given, uint64_t instead)
{
	struct hypothesis *hypothesis = hypothesis__add(hypotheses, false, "%s", field->name);

	hypothesis->search = field;
	hypothesis->refused = given;
	hypothesis__settle(hypothesis, call, instead);
}

static void try_constants(GPtrArray *hypotheses, const struct evidence *evidence,
			  const struct field *field, uint64_t given)
{
	g_autofree char *text = number_text(field, given);

	for (const struct constant *constant = field->constants->constants; constant->name;
	     constant++)
		if ((uint64_t)constant->value != given)
			advise_value(
				hypothesis__add(hypotheses, false, "%s refuses %s=%s",
						limiting_device(evidence->call) ?: "the kernel",
						field->name, text),
				field, (uint64_t)constant->value);
}

/* Another state or option would be another call altogether, and its success would prove nothing. */
static bool may_vary(const struct field *field)
{
	return is_number(field) && field->role == ROLE_PLAIN &&
	       !g_str_has_suffix(field->name, "qp_state") && strcmp(field->name, "optname") != 0 &&
	       !g_str_has_suffix(field->name, "is_global");
}

/* The likelier a value is to be at fault, the lower its round. */
static int round_of(const struct event *call, const struct field *field, uint64_t given)
{
	if (strstr(json__text(call->notes, "check.text", ""), field__last_name(field)))
		return 0;
	return field->type == FIELD_ENUM ? 3 : given > 1 ? 1 : 2;
}

void hypotheses__by_trial(GPtrArray *hypotheses, const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	/* A wait that timed out would do so in every trial. */
	if (call->call.err == ETIMEDOUT)
		return;
	for (int round = 0; round < TRIAL_ROUNDS; round++) {
		for_each_field(field, call->verb->args) {
			if (!may_vary(field) || !event__arg(call, field, &value) ||
			    round_of(call, field, value.number) != round)
				continue;
			if (field->type == FIELD_ENUM)
				try_constants(hypotheses, evidence, field, value.number);
			else
				try_number(hypotheses, call, field, value.number,
					   value.number != 1);
		}
	}
}
