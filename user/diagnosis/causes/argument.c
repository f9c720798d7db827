/* Hypotheses on one argument's value: from the operands of the check, or else by trial. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "diagnosis/causes/hypothesis.h"
#include "diagnosis/causes/variation.h"
#include "util/each.h"
#include "verbs/abi.h"

enum operand_match {
	OPERAND_OTHER,
	OPERAND_POSSIBLE, /* only a replay can tell */
	OPERAND_CERTAIN,
};

/* How a comparison objects to its left operand, and the step from the right one that passes. */
static const struct objection {
	enum relation relation, flipped;
	const char *phrase;
	int step;
} objections[] = {
	{ RELATION_GREATER, RELATION_LESS, "over the limit of", 0 },
	{ RELATION_GREATER_OR_EQUAL, RELATION_LESS_OR_EQUAL, "and must be below", -1 },
	{ RELATION_LESS, RELATION_GREATER, "under the minimum of", 0 },
	{ RELATION_LESS_OR_EQUAL, RELATION_GREATER_OR_EQUAL, "and must be above", 1 },
	{ RELATION_NOT_EQUAL, RELATION_NOT_EQUAL, "and must be", 0 },
};

static bool ends_with_words(const char *name, const char *words)
{
	size_t spare = strlen(name) - strlen(words);

	return *words && g_str_has_suffix(name, words) &&
	       (!spare || !g_ascii_isalnum(name[spare - 1]));
}

/* The library's "access" is the kernel's "access_flags". */
static char *stem(const char *name)
{
	return g_strndup(name,
			 strlen(name) - (g_str_has_suffix(name, "_flags") ? strlen("_flags") : 0));
}

/* Whether @operand, which may be NULL, is the argument @field, in which a call had @given. */
static enum operand_match match(const struct check_value *operand, const struct field *field,
				uint64_t given)
{
	g_autofree char *library = NULL, *kernel = NULL;

	/* The kernel may hold a 32-bit argument as signed or as unsigned. */
	if (!operand || operand->constant ||
	    (operand->value != (int64_t)given && operand->value != (int32_t)given &&
	     operand->value != (uint32_t)given))
		return OPERAND_OTHER;
	library = stem(field__last_name(field));
	kernel = stem(operand->field ?: operand->name);
	/* As cmd.mw_type is for type, and mask for attr_mask. */
	if (ends_with_words(kernel, library) || ends_with_words(library, kernel))
		return OPERAND_CERTAIN;
	/* Too many unrelated values are 0 or 1: a length of 0 is also 0 pages. */
	return given > 1 ? OPERAND_POSSIBLE : OPERAND_OTHER;
}

static enum basis basis_of(enum operand_match found)
{
	return found == OPERAND_CERTAIN ? BY_CHECK : BY_GUESS;
}

static char *number_text(const struct field *field, uint64_t number)
{
	return value__text(field, &(struct value){ .number = number });
}

/* The limits of the CM's calls are not those of the device that an id happens to be bound to. */
static const char *limiting_device(const struct event *call)
{
	return call->verb->flags & VERB_CM ? NULL : call->device;
}

/* "RC, UC, UD", or NULL unless @given and some of the range have names. The caller frees it. */
static char *names_within(const struct field *field, int64_t given, const struct check *check)
{
	g_autoptr(GString) names = g_string_new(NULL);

	if (field->type != FIELD_ENUM || !constant_set__name(field->constants, given))
		return NULL;
	for (const struct constant *each = field->constants->constants; each->name; each++)
		if (each->value >= check->low && each->value <= check->high)
			g_string_append_printf(names, "%s%s", names->len ? ", " : "",
					       constant_set__shorten(field->constants, each->name));
	return names->len ? g_strdup(names->str) : NULL;
}

static void on_range(const struct evidence *evidence, enum basis basis, const struct field *field,
		     int64_t given)
{
	const struct check *check = evidence->check;
	bool outside = check->relation == RELATION_OUTSIDE;
	g_autofree char *text = number_text(field, (uint64_t)given);
	g_autofree char *names = outside ? names_within(field, given, check) : NULL;

	hypothesis__add(evidence, basis, "argument_range", "%s is %s, and must ", field->name,
			text);
	if (names)
		evidence__append(evidence, "be %s%s here", strchr(names, ',') ? "one of " : "",
				 names);
	else
		evidence__append(evidence, "lie %s %" PRId64 " to %" PRId64,
				 outside ? "within" : "outside", check->low, check->high);
	hypothesis__propose(evidence__latest(evidence), evidence, field,
			    outside ? (uint64_t)CLAMP(given, check->low, check->high) :
				      (uint64_t)check->low - 1);
}

/* A number that names no constant is comparable only with the number behind the bound's name. */
static char *bound_text(const struct field *field, uint64_t given, int64_t bound)
{
	const char *name =
		field->type == FIELD_ENUM ? constant_set__name(field->constants, bound) : NULL;

	if (name && !constant_set__name(field->constants, (int64_t)given))
		return g_strdup_printf("%s = %" PRId64, name, bound);
	return number_text(field, (uint64_t)bound);
}

/* The name that ibv_query_device() has for the limit on @field, if it is @most. */
static const char *recorded_limit(const struct event *call, const struct field *field,
				  uint64_t most)
{
	uint64_t limit = 0;
	const char *name = device__limit_on(host__device(call->host, limiting_device(call)),
					    field->name, &limit);

	return limit == most ? name : NULL;
}

static void on_limit(const struct evidence *evidence, enum basis basis, const struct field *field,
		     uint64_t given, const struct objection *objection,
		     const struct check_value *limit)
{
	uint64_t asked = event__arg_number(evidence->call, field->name, given);
	g_autofree char *text = number_text(field, asked);
	g_autofree char *bound = bound_text(field, given, limit->value);
	uint64_t accepted = (uint64_t)limit->value + objection->step;
	const char *recorded =
		given > accepted ? recorded_limit(evidence->call, field, accepted) : NULL;

	hypothesis__add(evidence, basis, "argument_limit", "%s is %s, ", field->name, text);
	if (asked != given)
		evidence__append(evidence, "which the provider sends as %" PRIu64 ", ", given);
	evidence__append(evidence, "%s %s", objection->phrase, bound);
	if (recorded ? !objection->step : !limit->constant && !limit->derived && !limit->unnamed)
		evidence__append(evidence, " (%s)", recorded ?: limit->name);
	if (limiting_device(evidence->call))
		evidence__append(evidence, " on %s", evidence->call->device);
	if (recorded && objection->step)
		evidence__append(evidence, ", whose %s is %" PRIu64, recorded, accepted);
	evidence__latest(evidence)->lowers =
		hypothesis__propose(evidence__latest(evidence), evidence, field, accepted) &&
		field->type != FIELD_ENUM && accepted > 1 && (int64_t)given > (int64_t)accepted &&
		objection->relation != RELATION_NOT_EQUAL;
}

/* A mask on the operand, or an earlier case of a switch, lets values outside the range pass too. */
static bool range_is_whole(const struct check *check, const struct field *field,
			   enum operand_match found)
{
	return !check__value(check, 0)->derived &&
	       (field->type != FIELD_ENUM || (found == OPERAND_CERTAIN && !check->conditions->len));
}

static void on_comparison(const struct evidence *evidence, const struct field *field,
			  uint64_t given, size_t side)
{
	const struct check *check = evidence->check;
	enum operand_match found = match(check__value(check, side), field, given);
	const struct check_value *limit = check__value(check, !side);

	if (found && check->has_range && !side && range_is_whole(check, field, found))
		on_range(evidence, basis_of(found), field, (int64_t)given);
	for (size_t i = 0; found && limit && i < G_N_ELEMENTS(objections); i++)
		if (check->relation == (side ? objections[i].flipped : objections[i].relation))
			on_limit(evidence, basis_of(found), field, given, &objections[i], limit);
}

static char *full_names(const struct field *field, uint64_t bits)
{
	json_auto_t *names = value__json(field, &(struct value){ .number = bits });
	GString *text = g_string_new(NULL);

	for_each_json(name, names)
		g_string_append_printf(text, "%s%s", name_index ? "|" : "",
				       json_string_value(name));
	return g_string_free(text, FALSE);
}

/* The hypothesis that @bits, all set or all clear in @given, should be the other way. */
static void on_bits(const struct evidence *evidence, enum operand_match found,
		    const struct field *field, uint64_t given, uint64_t bits)
{
	g_autofree char *changed = number_text(field, given ^ bits);
	g_autofree char *transition = call__transition(evidence->call);
	g_autofree char *names = full_names(field, bits);
	bool missing = !(given & bits);

	hypothesis__add(evidence, basis_of(found),
			missing ? "mask_bit_missing" : "mask_bit_refused", "%s %s %s, ",
			field->name, missing ? "lacks" : "has", names);
	/* A bit may only switch on an attribute whose value is what the check refuses. */
	if (!missing && !found)
		evidence__append(evidence, "and the same call succeeds without that");
	else
		evidence__append(evidence, "which is %s %s%s", missing ? "required" : "refused",
				 transition ? "for " : "here", transition ?: "");
	evidence__latest(evidence)->field = field;
	evidence__advise(evidence, "%s %s %s %s", missing ? "add" : "drop", names,
			 missing ? "to" : "from", field->name);
	evidence__edit(evidence, EDIT_ARGUMENT, field->name, "%s", changed);
	if (missing && field->constants == &qp_attr_mask)
		hypothesis__fill(evidence__latest(evidence), evidence, bits);
}

/* The bits are those of the deciding operand. Later values belong to earlier conditions. */
static void on_mask(const struct evidence *evidence, const struct field *field, uint64_t given)
{
	enum operand_match found = match(check__value(evidence->check, 0), field, given);
	uint64_t bits = evidence->check->bits;

	if (found && bits && (!(given & bits) || (given & bits) == bits))
		on_bits(evidence, found, field, given, bits);
}

/* The call is right, but not for an object of this type. A CM id's follows from its port space. */
static void on_object_type(const struct evidence *evidence, const struct event *creation)
{
	const struct field *field = fields__named(creation->verb->args, "qp_type");
	const struct check_value *needed = check__value(evidence->check, 1);
	uint64_t type = event__arg_number(creation, "qp_type", 0);
	g_autofree char *has = NULL, *wants = NULL;

	if (!field || !needed || evidence->check->relation != RELATION_NOT_EQUAL ||
	    match(check__value(evidence->check, 0), field, type) != OPERAND_CERTAIN)
		return;
	has = number_text(field, type);
	wants = number_text(field, (uint64_t)needed->value);
	hypothesis__add(evidence, BY_CHECK, "qp_type",
			"%s was created with the QP type %s, for which this %s is refused",
			creation->object->name, has, event__verb(evidence->call));
	/* With earlier conditions, the type in the check is only the last of several. */
	if (evidence->check->conditions->len)
		return;
	if (creation->object->kind == OBJECT_QP)
		evidence__advise(evidence, "create the QP with qp_type=%s", wants);
	else
		evidence__advise(evidence, "create the id with %s, which gives the type %s",
				 needed->value == IBV_QPT_UD ? "RDMA_PS_UDP" : "RDMA_PS_TCP",
				 wants);
}

void hypotheses__on_arguments(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	struct value value;

	if (!evidence->check)
		return;
	for_each_field(field, call->verb->args) {
		if (!event__arg(call, field, &value))
			continue;
		if (field->type == FIELD_MASK)
			on_mask(evidence, field, value.number);
		if (field->type != FIELD_UINT && field->type != FIELD_INT &&
		    field->type != FIELD_ENUM)
			continue;
		on_comparison(evidence, field, event__sent(call, field), 0);
		on_comparison(evidence, field, event__sent(call, field), 1);
	}
	if (call__creation(call))
		on_object_type(evidence, call__creation(call));
}

void hypothesis__settle(struct hypothesis *hypothesis, const struct evidence *evidence,
			uint64_t accepted)
{
	const struct field *field = hypothesis->field;
	const char *refuser = evidence__refuser(evidence);
	const char *recorded = recorded_limit(evidence->call, field, accepted);
	g_autofree char *nearest = number_text(field, accepted);
	g_autofree char *refused =
		number_text(field, event__arg_number(evidence->call, field->name, 0));

	hypothesis->accepted = accepted;
	hypothesis->narrows = hypothesis__propose(hypothesis, evidence, field, accepted) &&
			      field->type != FIELD_ENUM;
	if (hypothesis->narrows)
		cause__set(
			&hypothesis->cause, hypothesis->cause.id,
			"%s is %s, which %s refuses; the nearest value that it took in replays is %s",
			field->name, refused, refuser, nearest);
	else
		cause__set(&hypothesis->cause, hypothesis->cause.id, "%s refuses %s=%s", refuser,
			   field->name, refused);
	if (hypothesis->narrows && recorded)
		cause__append(&hypothesis->cause, ", its %s", recorded);
}

static bool read_argument(const void *call, const struct field *field, uint64_t *number)
{
	struct value value = { 0 };
	bool counts = event__arg(call, field, &value);

	*number = value.number;
	return counts;
}

static void try_variation(const struct evidence *evidence, const struct variation *variation)
{
	if (variation->field->type == FIELD_MASK) {
		on_bits(evidence, OPERAND_OTHER, variation->field, variation->given,
			variation->given ^ variation->instead);
		return;
	}
	hypothesis__add(evidence, BY_GUESS, "argument_refused", "%s", "")->field = variation->field;
	hypothesis__settle(evidence__latest(evidence), evidence, variation->instead);
}

/* Another change may also succeed, by getting round the check. */
static bool is_in_check(const struct check *check, const struct variation *variation)
{
	for (size_t i = 0; variation->field->type != FIELD_MASK && check__value(check, i); i++)
		if (match(check__value(check, i), variation->field, variation->given) ==
		    OPERAND_CERTAIN)
			return true;
	return false;
}

void hypotheses__by_trial(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	g_autoptr(GArray) list = variations__list(call->verb, read_argument, call);

	/* A wait that timed out would do so in every trial. */
	for (int checked = call->call.err == ETIMEDOUT ? -1 : 1; checked >= 0; checked--)
		for_each_element(const struct variation, each, list)
			if (is_in_check(evidence->check, each) == checked)
				try_variation(evidence, each);
}
