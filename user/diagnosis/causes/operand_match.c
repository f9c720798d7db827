/* Compares an operand of a check with an argument, by its value and by its name. */
#include "diagnosis/causes/operand_match.h"

#include <string.h>

#include "util/json.h"

/* The kernel may hold a 32-bit argument as signed or as unsigned. */
static bool holds(const json_t *operand, uint64_t number)
{
	int64_t seen = json__number(operand, "value", (int64_t)~number);

	return seen == (int64_t)number || seen == (int32_t)number || seen == (uint32_t)number;
}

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

enum operand_match operand__match(const json_t *operand, const struct field *field, uint64_t given)
{
	g_autofree char *library = stem(field__last_name(field));
	g_autofree char *kernel =
		stem(json__text(operand, "field", json__text(operand, "name", "")));

	if (!holds(operand, given) || json__flag(operand, "constant"))
		return OPERAND_MATCH_NONE;
	/* As cmd.mw_type is for type, and mask for attr_mask. */
	if (ends_with_words(kernel, library) || ends_with_words(library, kernel))
		return OPERAND_MATCH_CERTAIN;
	/* Too many unrelated values are 0 or 1: a length of 0 is also 0 pages. */
	return given > 1 ? OPERAND_MATCH_POSSIBLE : OPERAND_MATCH_NONE;
}
