/* Gathers the hypotheses on a failed call, and holds what the files that form them share. */
#include "diagnosis/causes/hypothesis.h"

#include <errno.h>

#include "model/kernel_function.h"
#include "recording/decode/remarks.h"
#include "util/intern.h"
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

	cause__clear(&hypothesis->cause);
	g_array_unref(hypothesis->edits);
	g_free(hypothesis);
}

GPtrArray *hypotheses__new(void)
{
	return g_ptr_array_new_with_free_func(free_hypothesis);
}

struct hypothesis *hypotheses__append(GPtrArray *hypotheses)
{
	struct hypothesis *hypothesis = g_new0(struct hypothesis, 1);

	hypothesis->result = -ENOENT;
	hypothesis->edits = g_array_new(FALSE, FALSE, sizeof(struct edit));
	g_array_set_clear_func(hypothesis->edits, clear_edit);
	g_ptr_array_add(hypotheses, hypothesis);
	return hypothesis;
}

struct hypothesis *hypothesis__add(const struct evidence *evidence, enum basis basis,
				   const char *id, const char *format, ...)
{
	struct hypothesis *hypothesis = hypotheses__append(evidence->hypotheses);

	hypothesis->cause =
		(struct cause){ intern(id), FORMAT_ARGUMENTS(format), (enum certainty)basis };
	return hypothesis;
}

void hypothesis__edit(struct hypothesis *hypothesis, enum edit_kind kind, const char *field,
		      const char *text)
{
	struct edit edit = { kind, g_strdup(field), g_strdup(text) };

	g_array_append_val(hypothesis->edits, edit);
}

struct hypothesis *evidence__latest(const struct evidence *evidence)
{
	return evidence->hypotheses->pdata[evidence->hypotheses->len - 1];
}

void evidence__edit(const struct evidence *evidence, enum edit_kind kind, const char *field,
		    const char *format, ...)
{
	struct edit edit = { kind, g_strdup(field), FORMAT_ARGUMENTS(format) };

	g_array_append_val(evidence__latest(evidence)->edits, edit);
}

void hypothesis__advise_edits(struct hypothesis *hypothesis)
{
	g_autoptr(GString) text = g_string_new(NULL);

	for_each_element(const struct edit, edit, hypothesis->edits)
		g_string_append_printf(text, "%s%s=%s", text->len ? " " : "", edit->field,
				       edit->text);
	cause__advise(&hypothesis->cause, "%s", text->str);
}

bool evidence__tested(const struct evidence *evidence, const char *capability)
{
	if (evidence->check)
		for_each_element(const struct check_value, argument,
				 evidence->check->callee_arguments)
			if (!g_strcmp0(argument->symbol, capability))
				return true;
	return false;
}

const char *call__capability_note(const struct event *call)
{
	return process__in_user_namespace(call->process) ?
		       ". It runs in a user namespace, whose capabilities do not count for this" :
		       "";
}

const char *call__local_address_field(const struct event *call)
{
	return event__is(call, "rdma_bind_addr") ? "addr" : "src_addr";
}

bool evidence__from_core(const struct evidence *evidence)
{
	return evidence->origin && kernel_module__is_core(origin__module(evidence->origin));
}

const char *evidence__device(const struct evidence *evidence)
{
	return evidence->call->device ?: "the device";
}

static bool rests_on(const struct hypothesis *hypothesis, enum basis basis)
{
	return hypothesis->cause.certainty == (enum certainty)basis;
}

/* A request may have several faults. Where the check shows one, the others did not refuse it. */
static bool disagrees_with_check(const GPtrArray *all, const struct hypothesis *hypothesis)
{
	bool shows_another = false;

	for_each_pointer(const struct hypothesis, other, all) {
		if (!rests_on(other, BY_CHECK))
			continue;
		if (other->field && other->field == hypothesis->field)
			return false;
		shows_another = true;
	}
	return shows_another && rests_on(hypothesis, BY_FACTS);
}

void hypotheses__form(struct evidence evidence, GPtrArray **established, GPtrArray **guesses)
{
	g_autoptr(GPtrArray) all = evidence.hypotheses = g_ptr_array_new();
	/* The facts show what the kernel would refuse. Of the firmware, only a replay can tell. */
	bool concluded = event__refused_by_firmware(evidence.call);

	*established = hypotheses__new();
	*guesses = hypotheses__new();
	if (event__is_injected(evidence.call))
		return;
	/* The more a hypothesis knows of its subject, the earlier it comes. */
	if (evidence.call->call.route == ROUTE_LIBRARY) {
		hypotheses__on_library(&evidence);
	} else if (evidence.call->verb) {
		hypotheses__on_memory(&evidence);
		hypotheses__on_resources(&evidence);
		hypotheses__on_objects(&evidence);
		hypotheses__on_states(&evidence);
	}
	if (evidence.call->verb) {
		hypotheses__on_addresses(&evidence);
		hypotheses__on_arguments(&evidence);
		hypotheses__by_trial(&evidence);
	}
	for_each_pointer(struct hypothesis, hypothesis, all) {
		if (concluded || disagrees_with_check(all, hypothesis))
			hypothesis->cause.certainty = CERTAINTY_TESTED;
		g_ptr_array_add(rests_on(hypothesis, BY_GUESS) ? *guesses : *established,
				hypothesis);
		concluded |= hypothesis->conclusive && !rests_on(hypothesis, BY_GUESS);
	}
}

void evidence__describe(const struct evidence *evidence, struct cause *cause)
{
	const struct event *call = evidence->call;
	cause_auto seen = { .certainty = event__is_injected(call) ? CERTAINTY_OBSERVED :
								    CERTAINTY_UNKNOWN };

	if (event__is_injected(call) && json__at(call->notes, "failed_step"))
		cause__set(&seen, "injected", "the rule %s made a step of %s fail inside the call",
			   event__rule(call) ?: "?",
			   json__text(call->notes, "failed_step.function", "?"));
	else if (event__is_injected(call))
		cause__set(&seen, "injected",
			   "injected by the rule %s; the kernel did not refuse it",
			   event__rule(call) ?: "?");
	else if (call->call.route == ROUTE_LIBRARY)
		evidence__describe_refusal(evidence, &seen);
	else if (evidence->check)
		cause__set(&seen, "check", "%s refused it because %s",
			   evidence->check->frame.function ?: "?", evidence->check->text);
	if (seen.text)
		cause__copy(cause, &seen);
}
