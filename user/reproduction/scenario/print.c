/* Writes a scenario as text. */
#include <string.h>

#include "reproduction/scenario/directive.h"
#include "reproduction/scenario/step.h"
#include "util/text.h"

static void print_operand(GString *out, const struct operand *operand, bool named)
{
	g_string_append_c(out, ' ');
	if (named)
		g_string_append_printf(out, "%s=", operand->field->name);
	operand__format(out, operand);
}

void step__print_outcome(GString *out, const struct step *step)
{
	const struct field *bare = verb__outcome_field(step->verb);
	const struct operand *first = bare ? operands__find(step->reply, bare->name) : NULL;
	size_t start = out->len;

	if (step->err) {
		const char *name = errno__name(step->err);

		if (strchr(name, ' '))
			g_string_append_printf(out, "%d", step->err);
		else
			g_string_append(out, name);
		return;
	}
	if (!step->reply->len) {
		g_string_append(out, "ok");
		return;
	}
	if (first)
		print_operand(out, first, false);
	for_each_operand(operand, step->reply)
		if (operand != first)
			print_operand(out, operand, true);
	g_string_erase(out, start, 1);
}

void step__print(GString *out, const struct step *step)
{
	if (*step->name)
		g_string_append_printf(out, "%s = ", step->name);
	g_string_append(out, step->verb->name);
	if (step->text) {
		g_string_append_c(out, ' ');
		text__append_printable(out, step->text);
	}
	for_each_operand(operand, step->args)
		print_operand(out, operand, !directive__is_positional(step->verb));
	if (step->err || step->reply->len) {
		g_string_append(out, " => ");
		step__print_outcome(out, step);
	}
}

static void print_comment(GString *out, const char *comment)
{
	g_auto(GStrv) lines = g_strsplit(comment ? comment : "", "\n", -1);

	for (char **line = lines; *line; line++) {
		/* Escapes make text up to four times as long, and the line must still parse. */
		g_autofree char *shortened = g_strndup(*line, SCENARIO_MAX_LINE / 5);

		g_string_append(out, **line ? "# " : "#");
		text__append_printable(out, shortened);
		g_string_append_c(out, '\n');
	}
}

void scenario__print(GString *out, const struct scenario *scenario)
{
	print_comment(out, scenario->comment);
	g_string_append_printf(out, "version %d\n", SCENARIO_VERSION);
	for_each_pointer(struct step, step, scenario->steps) {
		print_comment(out, step->comment);
		step__print(out, step);
		g_string_append_c(out, '\n');
	}
}
