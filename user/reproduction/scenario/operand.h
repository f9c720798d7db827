/* The value of one field as scenarios write it: a literal, or a symbol that each host resolves. */
#pragma once

#include "reproduction/scenario/scenario.h"

int operand__parse(struct operand *operand, const struct field *field, const char *text);
void operand__format(GString *out, const struct operand *operand);

/* Makes it name an object, or the number of that object which suits its field. */
void operand__refer(struct operand *operand, const char *name, uint64_t offset);

/* The kind of object that a reference must name. Memory, for an address, has OBJECT_NONE. */
bool operand__accepts(const struct operand *operand, enum object_kind kind);

/* The member of the library's struct that @property stands for. */
const char *property__name(enum property property);

/* Checks that @text can name an object, and copies it in lower case. */
int name__parse(char name[SCENARIO_NAME_SIZE], const char *text);

static inline GArray *operands__new(void)
{
	return g_array_new(FALSE, FALSE, sizeof(struct operand));
}

/* The operand of @field in a step's args or reply, or NULL. */
struct operand *operands__find(const GArray *operands, const char *field);

/* Replaces the operand of the same field, or adds it in the order of the verb's fields. */
void operands__put(GArray *operands, const struct operand *operand);

#define for_each_operand(it, array) for_each_element(struct operand, it, array)

bool field__is_lid(const struct field *field);
enum gid_family gid__family(const uint8_t gid[16]);
