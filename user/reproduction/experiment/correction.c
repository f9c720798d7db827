/* Replays a scenario with one thing changed, and lists the usual mistakes that it may hold. */
#include "reproduction/experiment/correction.h"

#include <errno.h>
#include <string.h>

#include "diagnosis/causes/variation.h"
#include "reproduction/experiment/replay.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"

/* Removing one of more objects than this is not how a person would correct it. */
#define MOST_REMOVALS 32

static int set_port(struct step *step, const struct edit *edit)
{
	g_autofree char *address = step__get(step, edit->field);
	g_autofree char *changed = NULL;
	char *colon = address ? strrchr(address, ':') : NULL;

	if (!colon)
		return fail(-EINVAL, "%s has no port", edit->field);
	*colon = '\0';
	changed = g_strjoin(":", address, edit->text, NULL);
	return step__set(step, edit->field, changed);
}

static int apply(struct scenario *scenario, unsigned *index, const struct edit *edit)
{
	switch (edit->kind) {
	case EDIT_ARGUMENT:
		return step__set(scenario__step(scenario, *index), edit->field, edit->text);
	case EDIT_PORT:
		return set_port(scenario__step(scenario, *index), edit);
	case EDIT_MEMLOCK:
		return scenario__set_memlock(scenario, index, edit->text);
	case EDIT_CAPABILITY:
		return scenario__keep_capability(scenario, index, edit->text);
	case EDIT_PROTECTION:
		return scenario__set_protection(scenario, *index, edit->text);
	case EDIT_REMOVE:
		scenario__remove(scenario, *index);
		return 0;
	default:
		return scenario__insert(scenario, (*index)++, edit->text);
	}
}

/* Edits come before the failure, which stays the last step unless it needed what was removed. */
static int apply_all(struct scenario *scenario, const struct hypothesis *hypothesis)
{
	unsigned index = scenario->steps->len - 1, failure = scenario__step(scenario, index)->line;
	int err = hypothesis->edits->len ? 0 : -ENOENT;

	while (hypothesis->line && scenario__step(scenario, index)->line != hypothesis->line)
		if (!index--)
			return -ENOENT;
	for (guint i = 0; !err && i < hypothesis->edits->len; i++)
		err = apply(scenario, &index, &g_array_index(hypothesis->edits, struct edit, i));
	if (!scenario->steps->len || scenario__last(scenario)->line != failure)
		return -ENOENT;
	return err;
}

bool correction__works(struct hypothesis *hypothesis, const struct scenario *scenario,
		       const struct run_options *options)
{
	scenario_autofree struct scenario *changed = scenario__copy(scenario);
	replay_autoptr *replay = NULL;
	unsigned last;

	hypothesis->result = apply_all(changed, hypothesis);
	if (hypothesis->result)
		return false;
	last = changed->steps->len - 1;
	replay = replay__new(changed, options);
	hypothesis->result = replay__run(replay);
	if (!hypothesis->result && replay__result(replay, last) != REPLAY_SUCCEEDS)
		hypothesis->result = replay->outcomes[last].err ?: -ECANCELED;
	return !hypothesis->result;
}

struct hypothesis *correction__find(const GPtrArray *hypotheses, const struct scenario *scenario,
				    const struct run_options *options, int64_t deadline)
{
	for (guint i = 0; i < hypotheses->len && g_get_monotonic_time() < deadline; i++)
		if (correction__works(hypotheses->pdata[i], scenario, options))
			return hypotheses->pdata[i];
	return NULL;
}

/* With a NULL @field, the guess is that the step should not be there. */
static struct hypothesis *guess(GPtrArray *guesses, const struct step *step, const char *field,
				const char *text)
{
	struct hypothesis *hypothesis = hypotheses__append(guesses);

	hypothesis->line = step->line;
	hypothesis__edit(hypothesis, field ? EDIT_ARGUMENT : EDIT_REMOVE, field, text);
	return hypothesis;
}

static bool read_argument(const void *data, const struct field *field, uint64_t *number)
{
	const struct step *step = data;

	*number = step__number(step, field->name);
	return !field->needs || step__number(step, step->verb->mask_field) & field->needs;
}

/* A path's source and destination must be of one family, so they change together. */
static void guess_addresses(GPtrArray *guesses, const struct step *step)
{
	static const char *const gids[] = { "gid(any)", "gid(ipv6)", "gid(link-local)" };
	uint64_t given;

	for_each_field(field, step->verb->args) {
		bool is_source =
			field->role == ROLE_GID_INDEX && read_argument(step, field, &given);

		for (size_t i = 0; is_source && i < G_N_ELEMENTS(gids); i++) {
			struct hypothesis *hypothesis = guess(guesses, step, field->name, gids[i]);

			if (field != step->verb->args && field[-1].type == FIELD_GID)
				hypothesis__edit(hypothesis, EDIT_ARGUMENT, field[-1].name,
						 gids[i]);
		}
		if (field->type == FIELD_SOCKADDR && step__arg(step, field->name))
			guess(guesses, step, field->name, "local");
	}
}

static void guess_conditions(GPtrArray *guesses, const struct scenario *scenario, int err)
{
	for (unsigned i = scenario->steps->len; i--;) {
		const struct step *step = scenario__step(scenario, i);

		if (step__is(step, "memory") && step__number(step, "prot"))
			guess(guesses, step, "prot", NULL);
		if (step__is(step, "memory") && step__number(step, "backing"))
			guess(guesses, step, "backing", NULL);
		if (step__is(step, "memlock") && (err == ENOMEM || err == EPERM))
			guess(guesses, step, step->verb->args->name, "unlimited");
		if (step__is(step, "user") || step__is(step, "capabilities"))
			guess(guesses, step, NULL, NULL);
	}
}

static void guess_arguments(GPtrArray *guesses, const struct step *step)
{
	g_autoptr(GArray) list = variations__list(step->verb, read_argument, step);

	for (guint i = 0; i < list->len; i++) {
		const struct variation *each = &g_array_index(list, struct variation, i);
		g_autofree char *text =
			value__text(each->field, &(struct value){ .number = each->instead });

		guess(guesses, step, each->field->name, text);
	}
}

/* A completion or an event answers an earlier call, which holds the mistake. */
static const struct step *find_request(const struct scenario *scenario)
{
	unsigned index = scenario->steps->len - 1;

	while (index && (verb__outcome_field(scenario__step(scenario, index)->verb) ||
			 !step__is_call(scenario__step(scenario, index))))
		index--;
	return scenario__step(scenario, index);
}

GPtrArray *corrections__guess(const struct scenario *scenario)
{
	int err = scenario__last(scenario)->err;
	const struct step *request = find_request(scenario);
	GPtrArray *guesses = hypotheses__new();
	unsigned removals = 0;

	guess_addresses(guesses, request);
	guess_conditions(guesses, scenario, err);
	if (err)
		guess_arguments(guesses, request);
	else if (step__is(request, "post_send"))
		guess(guesses, request, "sg_list.length", "1");
	for (unsigned i = scenario->steps->len - 1; err && i-- && removals < MOST_REMOVALS;)
		if (step__is_call(scenario__step(scenario, i)) && ++removals)
			guess(guesses, scenario__step(scenario, i), NULL, NULL);
	return guesses;
}
