/* Gathers the hypotheses on a failed call, and holds what the files that form them share. */
#include "diagnosis/causes/hypothesis.h"

#include <stdarg.h>

#include "util/json.h"
#include "util/text.h"

static void clear_edit(gpointer data)
{
	struct edit *edit = data;

	g_free(edit->field);
	g_free(edit->text);
}

static void free_hypothesis(gpointer data)
{
	struct hypothesis *hypothesis = data;

	g_free(hypothesis->cause);
	g_free(hypothesis->fix);
	g_array_unref(hypothesis->edits);
	g_free(hypothesis);
}

struct hypothesis *hypothesis__add(GPtrArray *hypotheses, bool established, const char *cause, ...)
{
	struct hypothesis *hypothesis = g_new0(struct hypothesis, 1);
	va_list args;

	va_start(args, cause);
	hypothesis->cause = g_strdup_vprintf(cause, args);
	va_end(args);
	hypothesis->established = established;
	hypothesis->edits = g_array_new(FALSE, FALSE, sizeof(struct edit));
	g_array_set_clear_func(hypothesis->edits, clear_edit);
	g_ptr_array_add(hypotheses, hypothesis);
	return hypothesis;
}

void hypothesis__advise(struct hypothesis *hypothesis, const char *fix, ...)
{
	va_list args;

	g_free(hypothesis->fix);
	va_start(args, fix);
	hypothesis->fix = g_strdup_vprintf(fix, args);
	va_end(args);
}

void hypothesis__edit(struct hypothesis *hypothesis, enum edit_kind kind, const char *field,
		      const char *text)
{
	struct edit edit = { kind, g_strdup(field), g_strdup(text) };

	g_array_append_val(hypothesis->edits, edit);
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
	return (*(struct hypothesis *const *)b)->established -
	       (*(struct hypothesis *const *)a)->established;
}

GPtrArray *hypotheses__form(const struct evidence *evidence)
{
	GPtrArray *hypotheses = g_ptr_array_new_with_free_func(free_hypothesis);

	if (!evidence->call->verb || event__is_injected(evidence->call))
		return hypotheses;
	/* The more a hypothesis knows of its subject, the earlier it comes. The sort is stable. */
	hypotheses__on_memory(hypotheses, evidence);
	hypotheses__on_resources(hypotheses, evidence);
	hypotheses__on_objects(hypotheses, evidence);
	hypotheses__on_states(hypotheses, evidence);
	hypotheses__on_addresses(hypotheses, evidence);
	hypotheses__on_masks(hypotheses, evidence);
	hypotheses__on_arguments(hypotheses, evidence);
	hypotheses__by_trial(hypotheses, evidence);
	g_ptr_array_sort(hypotheses, established_first);
	return hypotheses;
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
