/* Writes operands. This is the one place where a value leaves, so addresses are withheld here. */
#include "locate/check/value_format.h"

#include <inttypes.h>

#include "util/intern.h"

/* From here up, a value is a small negative number and no address. */
#define KERNEL_END 0xfffffffffff00000

static void settle_notation(struct shown *shown)
{
	bool error = shown->width >= 4 && shown->known && value__is_error(shown->value) &&
		     size__signed(shown->value, shown->width) < 0;
	bool pointer = shown->name.target.id || type__is_pointer(shown->name.type);

	if (pointer && shown->known) {
		shown->known = !shown->value || error;
		shown->notation = NOTATION_SIGNED;
		shown->symbol = shown->value ? NULL : "NULL";
	}
	if (shown->notation == NOTATION_BY_TYPE)
		shown->notation =
			(shown->name.type.id ? type__is_signed(shown->name.type) : error) ?
				NOTATION_SIGNED :
				NOTATION_UNSIGNED;
}

struct shown shown__of(const struct formatter *formatter, struct expr *expr, unsigned width,
		       enum notation notation)
{
	struct shown shown = { .name = names__of(formatter->names, expr),
			       .constant = expr__is_constant(expr),
			       .width = width,
			       .notation = notation };
	const struct expr *bare = expr__peel(expr);

	shown.known = expr__value(expr, width, &shown.value);
	if (!shown.known && !shown.name.target.id)
		path__want(formatter->path, formatter->plan, expr);
	/* min(a, b) takes the name of the side that it chose. */
	if (shown.name.unknown && bare->kind == EXPR_SELECT)
		path__want(formatter->path, formatter->plan, bare->test);
	if (!shown.constant && shown.value >= formatter->path->code->arch->kernel_start &&
	    shown.value < KERNEL_END)
		shown.known = false;
	settle_notation(&shown);
	return shown;
}

struct shown shown__literal(const struct shown *other, uint64_t value)
{
	bool pointer = other->name.target.id || type__is_pointer(other->name.type);

	return (struct shown){ .constant = true,
			       .known = true,
			       .value = value,
			       .width = other->width,
			       .notation = other->notation,
			       .symbol = pointer && !value ? "NULL" : NULL };
}

void shown__use_enum(struct shown *shown, struct type type)
{
	if (shown->known && !shown->symbol)
		shown->symbol = type__enumerator(type, shown->value);
}

int64_t shown__number(const struct shown *shown)
{
	return shown->notation == NOTATION_SIGNED ? size__signed(shown->value, shown->width) :
						    (int64_t)shown->value;
}

void shown__append_value(const struct shown *shown, GString *text)
{
	if (shown->notation == NOTATION_SIGNED)
		g_string_append_printf(text, "%" PRId64, shown__number(shown));
	else if (shown->notation == NOTATION_HEX || shown->value >> 40)
		g_string_append_printf(text, "%#" PRIx64, shown->value);
	else
		g_string_append_printf(text, "%" PRIu64, shown->value);
}

static void append_text(const struct shown *shown, const char *name, GString *text)
{
	bool null = !g_strcmp0(shown->symbol, "NULL");

	g_string_append_printf(text, shown->name.compound ? "(%s)" : "%s", name);
	if (!shown->known || (shown->constant && (!shown->symbol || null)))
		return;
	g_string_append(text, " (");
	if (!null)
		shown__append_value(shown, text);
	if (shown->symbol && !shown->constant)
		g_string_append_printf(text, null ? "%s" : ", %s", shown->symbol);
	g_string_append_c(text, ')');
}

void shown__append(const struct shown *shown, GString *text, GArray *values)
{
	g_autoptr(GString) digits = g_string_new(NULL);
	const char *name = shown->name.text;

	if (shown->constant) {
		shown__append_value(shown, digits);
		name = shown->symbol ?: digits->str;
	}
	if (text)
		append_text(shown, name, text);
	if (shown->known)
		g_array_append_vals(
			values,
			&(struct check_value){ intern(name), intern(shown->name.field),
					       intern(shown->symbol), shown__number(shown),
					       shown->constant, shown->name.compound,
					       shown->name.unknown && !shown->constant },
			1);
}
