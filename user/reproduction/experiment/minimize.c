/*
 * Minimizes a scenario. The same errno does not prove the same cause, so it first looks for one
 * change that makes the call succeed. A smaller scenario must fail as it is, and succeed with that.
 */
#include "reproduction/experiment/minimize.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <string.h>

#include "reproduction/experiment/correction.h"
#include "reproduction/experiment/replay.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/progress.h"

#define BUDGET_SECONDS 120
#define LEAST_PATIENCE_MS 1000

struct minimizer {
	struct scenario *best; /* its last step is the failure; each step's line is its identity */
	struct run_options options;
	struct hypothesis *correction;
	int64_t deadline;
};

static bool out_of_time(const struct minimizer *minimizer)
{
	return g_get_monotonic_time() > minimizer->deadline;
}

/* Takes @candidate, and keeps it if it fails for the same cause. */
static bool offer(struct minimizer *minimizer, struct scenario *candidate)
{
	progress_auto *stage = progress__start("%u steps are left", minimizer->best->steps->len);
	bool same = !out_of_time(minimizer) && candidate->steps->len &&
		    scenario__last(candidate)->line == scenario__last(minimizer->best)->line &&
		    correction__works(minimizer->correction, candidate, &minimizer->options) &&
		    scenario__try(candidate, &minimizer->options) == REPLAY_RECURS;

	scenario__free(same ? minimizer->best : candidate);
	if (same)
		minimizer->best = candidate;
	return same;
}

/* This host's own user and limits could hide that the failure depends on them. */
static bool must_stay(const struct step *step, const struct step *failure)
{
	int err = failure->err;

	if (step__is(step, "memlock"))
		return err == ENOMEM || (err == EPERM && step__arg(failure, "addr"));
	if (step__is(step, "user") || step__is(step, "capabilities"))
		return err == EPERM || err == ENOMEM || err == EACCES;
	return step__is(step, "device") || step__is(step, "needs");
}

static bool drop_range(struct minimizer *minimizer, unsigned first, unsigned end)
{
	struct scenario *candidate = scenario__copy(minimizer->best);

	for (unsigned i = end; i-- > first;)
		if (!must_stay(scenario__step(candidate, i), scenario__last(minimizer->best)))
			scenario__remove(candidate, i);
	if (candidate->steps->len < minimizer->best->steps->len)
		return offer(minimizer, candidate);
	scenario__free(candidate);
	return false;
}

/* Large runs go first, so that a thousand idle objects do not take a thousand replays. */
static void drop_steps(struct minimizer *minimizer)
{
	for (unsigned size = minimizer->best->steps->len / 8 + 1; size; size /= 2) {
		unsigned end = minimizer->best->steps->len - 1;

		while (end && !out_of_time(minimizer)) {
			unsigned first = end > size ? end - size : 0;

			drop_range(minimizer, first, end);
			end = first;
		}
	}
}

static bool is_corrected(const struct minimizer *minimizer, const struct step *step,
			 const char *field)
{
	const GArray *edits = minimizer->correction->edits;

	for (guint i = 0; step->line == minimizer->correction->line && i < edits->len; i++)
		if (!g_strcmp0(g_array_index(edits, struct edit, i).field, field))
			return true;
	return false;
}

/* GIDs, enums, ports and lengths stay: another device may refuse a zero that this one accepts. */
static bool is_droppable(const struct minimizer *minimizer, const struct step *step,
			 const struct operand *operand)
{
	const struct field *field = operand->field;

	if (is_corrected(minimizer, step, field->name))
		return false;
	if (field->type == FIELD_OBJECT)
		return !strcmp(field->name, "srq") || !strcmp(field->name, "channel") ?
			       field != step->verb->args :
			       false;
	return operand->kind == OPERAND_LITERAL && field->type != FIELD_ENUM &&
	       field->role == ROLE_PLAIN && !g_str_has_suffix(field->name, "port_num") &&
	       !g_str_has_suffix(field->name, "length") &&
	       g_strcmp0(field->name, step->verb->mask_field) != 0;
}

static bool drop_fields(struct minimizer *minimizer, unsigned index, const char *const *names,
			unsigned count)
{
	struct scenario *candidate = scenario__copy(minimizer->best);

	for (unsigned i = 0; i < count; i++)
		step__set(scenario__step(candidate, index), names[i], NULL);
	return offer(minimizer, candidate);
}

static void drop_arguments(struct minimizer *minimizer, unsigned index)
{
	const struct step *step = scenario__step(minimizer->best, index);
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for_each_operand(operand, step->args)
		if (is_droppable(minimizer, step, operand))
			g_ptr_array_add(names, (char *)operand->field->name);
	if (names->len > 1 &&
	    drop_fields(minimizer, index, (const char **)names->pdata, names->len))
		return;
	for (unsigned i = 0; i < names->len; i++)
		drop_fields(minimizer, index, (const char **)&names->pdata[i], 1);
}

static void drop_mask_bit(struct minimizer *minimizer, unsigned index, const char *mask,
			  uint64_t bit)
{
	struct scenario *candidate = scenario__copy(minimizer->best);
	struct step *step = scenario__step(candidate, index);

	step__set_number(step, mask, step__number(step, mask) & ~bit);
	for_each_field(field, step->verb->args)
		if (field->needs == bit)
			step__set(step, field->name, NULL);
	offer(minimizer, candidate);
}

static void drop_mask_bits(struct minimizer *minimizer, unsigned index)
{
	const struct step *step = scenario__step(minimizer->best, index);
	const char *mask = step->verb->mask_field;
	uint64_t bits = mask && !is_corrected(minimizer, step, mask) ? step__number(step, mask) : 0;

	/* Without it, some kernels check no mask at all and others refuse the call. */
	if (step__is(step, "modify_qp"))
		bits &= ~(uint64_t)IBV_QP_STATE;
	for_each_field(field, step->verb->args)
		if (is_corrected(minimizer, step, field->name))
			bits &= ~(uint64_t)field->needs;
	for (; bits; bits &= bits - 1)
		drop_mask_bit(minimizer, index, mask, bits & -bits);
}

static void shrink(struct minimizer *minimizer)
{
	unsigned before;

	drop_steps(minimizer);
	before = minimizer->best->steps->len;
	for (unsigned i = 0; i < before && !out_of_time(minimizer); i++) {
		if (!step__is_call(scenario__step(minimizer->best, i)))
			continue;
		drop_mask_bits(minimizer, i);
		drop_arguments(minimizer, i);
	}
	/* An SRQ or a channel may have lost its last user. */
	for (unsigned i = before - 1; i--;) {
		enum object_kind kind = step__creates(scenario__step(minimizer->best, i));

		if (kind == OBJECT_SRQ || kind == OBJECT_COMP_CHANNEL)
			drop_range(minimizer, i, i + 1);
	}
	if (out_of_time(minimizer))
		notice("stopped minimizing after %d s; the result still fails for the same cause",
		       BUDGET_SECONDS);
}

/* Also learns how long the slowest step takes, so that later runs need not wait much longer. */
static int confirm(struct minimizer *minimizer)
{
	unsigned count = minimizer->best->steps->len;
	replay_autoptr *replay = replay__new(minimizer->best, &minimizer->options);
	int err = replay__run(replay);
	enum replay_result result = err ? REPLAY_NEITHER : replay__result(replay, count - 1);
	uint32_t slowest = 0;

	for (unsigned i = 0; i < count; i++)
		slowest = MAX(slowest, replay->outcomes[i].duration_ms);
	minimizer->options.patience_ms = LEAST_PATIENCE_MS + 2 * slowest;
	if (result == REPLAY_SUCCEEDS)
		fail(-ENOENT, "%s succeeds here", scenario__last(minimizer->best)->verb->name);
	if (result != REPLAY_RECURS)
		return fail_context(-ENOENT,
				    "cannot minimize a failure that does not recur on this host");
	return 0;
}

int scenario__minimize(struct scenario **scenario, const struct run_options *options)
{
	g_autofree const char **faults = scenario__faults(*scenario);
	struct minimizer minimizer = { .options = *options };
	int failure = scenario__failure(*scenario);
	g_autoptr(GPtrArray) guesses = NULL;
	progress_auto *stage = progress__start("minimizing");
	int err;

	if (failure < 0)
		return fail(-ENOENT, "%s has no failure to keep while minimizing",
			    (*scenario)->source);
	if (*faults) {
		notice("the failure is injected, so it is kept with just the calls that make its objects");
		return 0;
	}
	minimizer.best = *scenario;
	minimizer.options.stop_early = true;
	minimizer.deadline = g_get_monotonic_time() + BUDGET_SECONDS * G_TIME_SPAN_SECOND;
	g_ptr_array_set_size(minimizer.best->steps, failure + 1);
	for (int i = 0; i <= failure; i++)
		scenario__step(minimizer.best, i)->line = i + 1;
	err = confirm(&minimizer);
	if (err)
		return err;
	guesses = corrections__guess(minimizer.best);
	minimizer.correction =
		correction__find(guesses, minimizer.best, &minimizer.options, minimizer.deadline);
	if (minimizer.correction)
		shrink(&minimizer);
	else
		notice("no single change makes the call succeed, so nothing that it depends on was dropped: that could change its cause");
	*scenario = minimizer.best;
	return 0;
}
