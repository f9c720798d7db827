/* Any bytes are refused as a scenario, or print as text that reads back the same, and as C. */
#include <stdlib.h>

#include "reproduction/program/program.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void print_steps(GString *out, const struct scenario *scenario)
{
	for (unsigned i = 0; i < scenario->steps->len; i++)
		step__print(out, scenario__step(scenario, i));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	scenario_autofree struct scenario *first = NULL;
	scenario_autofree struct scenario *second = NULL;
	g_autoptr(GString) text = g_string_new(NULL);
	g_autoptr(GString) before = g_string_new(NULL);
	g_autoptr(GString) after = g_string_new(NULL);

	/* Printing expands masks and escapes, which may take a long line over the limit. */
	if (scenario__parse(&first, "fuzz", data, size) || size > SCENARIO_MAX_LINE / 8)
		return 0;
	scenario__print(text, first);
	if (scenario__parse(&second, "printed", text->str, text->len))
		abort();
	print_steps(before, first);
	print_steps(after, second);
	if (!g_string_equal(before, after))
		abort();
	scenario__print_program(text, first);
	scenario__remove(first, 0);
	return 0;
}
