/* Lists other values for each number, mask and enum of a call. */
#include "diagnosis/causes/variation.h"

#include <string.h>

#include "verbs/abi.h"

/* Too large a number is likelier than a missing one. Zero often only turns a check off. */
enum round {
	ROUND_LARGE,
	ROUND_MISSING,
	ROUND_MASKS,
	ROUND_ZERO,
	ROUND_ENUMS,
	ROUND_COUNT,
};

static void vary(GArray *list, const struct field *field, uint64_t given, uint64_t instead)
{
	if (instead != given)
		g_array_append_vals(list, &(struct variation){ field, given, instead }, 1);
}

static void vary_mask(GArray *list, const struct field *field, uint64_t given)
{
	uint64_t fixed = field->constants == &qp_attr_mask ? IBV_QP_STATE : 0, named = 0;

	for (const struct constant *bit = field->constants->constants; bit->name; bit++) {
		named |= (uint64_t)bit->value;
		vary(list, field, given, given | ((uint64_t)bit->value & ~fixed));
	}
	vary(list, field, given, given & named);
	for (const struct constant *bit = field->constants->constants; bit->name; bit++)
		vary(list, field, given, given & ~((uint64_t)bit->value & ~fixed));
}

static void vary_field(GArray *list, enum round round, const struct field *field, uint64_t given)
{
	bool is_count = field->type == FIELD_UINT || field->type == FIELD_INT;

	if (is_count && round == (given ? ROUND_LARGE : ROUND_MISSING))
		vary(list, field, given, 1);
	/* Without its header, an address has no GID that could be wrong. */
	if (is_count && round == ROUND_ZERO && strcmp(field__last_name(field), "is_global") != 0)
		vary(list, field, given, 0);
	if (field->type == FIELD_MASK && round == ROUND_MASKS)
		vary_mask(list, field, given);
	if (field->type == FIELD_ENUM && round == ROUND_ENUMS)
		for (const struct constant *each = field->constants->constants; each->name; each++)
			vary(list, field, given, (uint64_t)each->value);
}

/* Another state or option would be another call altogether, and its success would prove nothing. */
static bool may_vary(const struct field *field)
{
	return field->role == ROLE_PLAIN && strcmp(field->name, "qp_state") != 0 &&
	       strcmp(field->name, "optname") != 0;
}

GArray *variations__list(const struct verb *verb, read_argument_fn *read, const void *call)
{
	GArray *list = g_array_new(FALSE, FALSE, sizeof(struct variation));
	uint64_t given;

	for (enum round round = 0; round < ROUND_COUNT; round++)
		for_each_field(field, verb->args)
			if (may_vary(field) && read(call, field, &given))
				vary_field(list, round, field, given);
	return list;
}
