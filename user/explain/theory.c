/* Gathers the theories on a failed call, and holds what the files that form them share. */
#include "explain/theory.h"

#include <stdarg.h>

#include "util/json.h"
#include "util/text.h"

static void clear_edit(gpointer data)
{
	struct edit *edit = data;

	g_free(edit->field);
	g_free(edit->text);
}

static void free_theory(gpointer data)
{
	struct theory *theory = data;

	g_free(theory->cause);
	g_free(theory->fix);
	g_array_unref(theory->edits);
	g_free(theory);
}

struct theory *theory__add(GPtrArray *theories, bool established, const char *cause, ...)
{
	struct theory *theory = g_new0(struct theory, 1);
	va_list args;

	va_start(args, cause);
	theory->cause = g_strdup_vprintf(cause, args);
	va_end(args);
	theory->established = established;
	theory->edits = g_array_new(FALSE, FALSE, sizeof(struct edit));
	g_array_set_clear_func(theory->edits, clear_edit);
	g_ptr_array_add(theories, theory);
	return theory;
}

void theory__advise(struct theory *theory, const char *fix, ...)
{
	va_list args;

	g_free(theory->fix);
	va_start(args, fix);
	theory->fix = g_strdup_vprintf(fix, args);
	va_end(args);
}

void theory__edit(struct theory *theory, enum edit_kind kind, const char *field, const char *text)
{
	struct edit edit = { kind, g_strdup(field), g_strdup(text) };

	g_array_append_val(theory->edits, edit);
}

bool evidence__lacks(const struct evidence *evidence, unsigned capability)
{
	const char *text = json__text(evidence->call->process, "caps_effective", "");
	uint64_t effective;

	return process__has_own_users(evidence->call->process) ||
	       (text__parse_number(text, &effective) && !(effective >> capability & 1));
}

const char *call__capability_note(const struct event *call)
{
	return process__has_own_users(call->process) ?
		       ". It runs in a user namespace, whose capabilities do not count for this" :
		       "";
}

const char *evidence__device(const struct evidence *evidence)
{
	return evidence->call->device ? evidence->call->device : "the device";
}

static gint established_first(gconstpointer a, gconstpointer b)
{
	return (*(struct theory *const *)b)->established -
	       (*(struct theory *const *)a)->established;
}

GPtrArray *theories__form(const struct evidence *evidence)
{
	GPtrArray *theories = g_ptr_array_new_with_free_func(free_theory);

	if (!evidence->call->verb || event__is_injected(evidence->call))
		return theories;
	/* The more a theory knows of its subject, the earlier it comes. The sort is stable. */
	theories__on_memory(theories, evidence);
	theories__on_resources(theories, evidence);
	theories__on_objects(theories, evidence);
	theories__on_states(theories, evidence);
	theories__on_addresses(theories, evidence);
	theories__on_masks(theories, evidence);
	theories__on_arguments(theories, evidence);
	theories__by_trial(theories, evidence);
	g_ptr_array_sort(theories, established_first);
	return theories;
}

char *evidence__describe(const struct evidence *evidence)
{
	const struct event *call = evidence->call;
	const json_t *notes = call->notes;

	if (event__is_injected(call))
		return g_strdup_printf("injected by the rule %s; the kernel did not refuse it",
				       json__text(notes, "rule", "?"));
	if (call->call.route == ROUTE_LIBRARY)
		return g_strdup_printf("%s refused it by itself, before the kernel saw it",
				       json__text(notes, "origin.module", "the library"));
	if (json__at(notes, "check"))
		return g_strdup_printf("%s refused it because %s",
				       json__text(notes, "check.function", "?"),
				       json__text(notes, "check.text", "?"));
	return NULL;
}
