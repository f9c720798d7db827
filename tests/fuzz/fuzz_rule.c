/* Any text is refused as a rule, or compiles and can be pinned to one call. */
#include <stdlib.h>

#include "reproduction/inject/compile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autofree char *pinned_text = NULL;
	struct inject_rule compiled;
	struct rule *rule, *pinned;

	if (!text || rule__parse(&rule, text))
		return 0;
	rule__compile(rule, true, &compiled);
	if (compiled.test_count > INJECT_MAX_TESTS || compiled.patch_count > INJECT_MAX_PATCHES ||
	    !compiled.step)
		abort();
	/* The added when= may take the longest rule over the limit. */
	pinned_text = rule__for_call(rule, 1);
	if (rule__parse(&pinned, pinned_text) && size < 900)
		abort();
	g_free(pinned);
	g_free(rule);
	return 0;
}
