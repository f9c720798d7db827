/* Runs the steps of a scenario in order and notes what each gave. */
#include "reproduction/replay/run.h"

#include <string.h>

#include "reproduction/replay/action.h"
#include "reproduction/replay/budget.h"
#include "reproduction/replay/identity.h"
#include "reproduction/replay/memory.h"
#include "util/clock.h"
#include "util/process.h"

/* Once the run has left the written path, what it waits for is unlikely to come. */
#define PATIENCE_WHEN_ASTRAY_MS 1000

static void bind_name(struct runner *runner, const struct step *step, const struct binding *binding)
{
	if (*step->name)
		g_hash_table_insert(runner->bindings, (char *)step->name,
				    g_memdup2(binding, sizeof(*binding)));
}

static int run_memory(struct runner *runner, const struct step *step)
{
	struct binding binding = { 0 };
	int err = memory__map(runner->regions, step, &binding.properties[PROPERTY_SELF]);

	if (!err)
		bind_name(runner, step, &binding);
	return err;
}

static int run_directive(struct runner *runner, const struct step *step, struct outcome *outcome)
{
	outcome->state = STEP_AS_WRITTEN;
	if (step__is(step, "device"))
		return local_devices__select(runner->local, step, outcome->text,
					     sizeof(outcome->text));
	if (step__is(step, "needs"))
		return local_devices__check_needs(runner->local, step);
	if (step__is(step, "memory"))
		return run_memory(runner, step);
	if (step__is(step, "user"))
		return identity__set_user(step__number(step, "uid"));
	if (step__is(step, "capabilities"))
		return identity__set_capabilities(step__number(step, "set"));
	if (step__is(step, "unreplayable"))
		outcome->state = STEP_SKIPPED;
	if (step__is(step, "memlock"))
		runner->memlock_short = !identity__set_memlock(step__number(step, "bytes"));
	return 0;
}

/* An errno that speaks of this host and not of the scenario's subject. */
static int blame_host(const struct call *call, int err)
{
	const struct step *step = call->step;
	g_autoptr(GString) line = g_string_new(NULL);

	if (err == step->err)
		return 0;
	if ((err == ENOMEM || err == EPERM) && call->runner->memlock_short &&
	    step__is(step, "reg_mr"))
		return fail(
			-ENOMEM,
			"it needs a higher locked-memory limit than this user may set (see 'ulimit -l')");
	if (err != EOPNOTSUPP || !call->context)
		return 0;
	step__print(line, step);
	return fail(-EOPNOTSUPP, "%s does not support %s", call->context->device->name, line->str);
}

static void compare_outcome(struct call *call, int err, struct outcome *outcome)
{
	struct step *seen = step__new(call->step->verb);
	g_autoptr(GString) text = g_string_new(NULL);
	bool same = err == call->step->err;

	seen->err = outcome->err = err;
	if (!err)
		same &= call__check_reply(call, seen);
	outcome->state = same ? STEP_AS_WRITTEN : STEP_DIFFERENT;
	outcome->failed = step__should_fail(seen);
	step__print_outcome(text, seen);
	g_strlcpy(outcome->text, text->str, sizeof(outcome->text));
	step__free(seen);
}

/* The CM picks a device by the address, and two drivers may serve one netdev. */
static int check_bound_device(struct call *call)
{
	const struct binding *binding = call__binding(call, "id");
	const struct rdma_cm_id *id = binding ? binding->object : NULL;

	return id && id->verbs ?
		       local_devices__check_bound(call->runner->local, id->verbs->device) :
		       0;
}

static int issue(struct call *call, struct outcome *outcome)
{
	const struct step *step = call->step;
	const struct action *action = action__of(step->verb);
	int err = call__prepare(call);

	if (!err && step->verb->flags & VERB_CM)
		err = check_bound_device(call);
	if (err)
		return err;
	if (!(step->verb->flags & VERB_CM) && !step__is(step, "open_device")) {
		call->context = local_devices__context(call->runner->local);
		if (!call->context)
			return -ENODEV;
	}
	for (const struct implied_bit *bit = action->comp_mask; bit && bit->bit.value; bit++)
		call->comp_mask |= implied_bit__applies(bit, step) ? bit->bit.value : 0;
	err = budget__admit(call);
	if (err)
		return err;
	outcome->began_ns = clock__now();
	errno = 0;
	err = action->run(call);
	if (err < 0)
		return err;
	if (!err)
		budget__settle(call);
	if (!err && call->made.object)
		bind_name(call->runner, step, &call->made);
	if (!err && (step->verb->flags & VERB_DESTROYS))
		call__binding(call, step->verb->args->name)->object = NULL;
	compare_outcome(call, err, outcome);
	return blame_host(call, err);
}

static int run_call(struct runner *runner, const struct step *step, struct outcome *outcome)
{
	g_autoptr(GArray) args = operands__new(), reply = operands__new();
	struct call call = { .runner = runner, .step = step, .args = args, .reply = reply };
	int64_t start = g_get_monotonic_time();
	int err;

	outcome->state = STEP_RUNNING;
	err = issue(&call, outcome);
	outcome->duration_ms = (g_get_monotonic_time() - start) / G_TIME_SPAN_MILLISECOND;
	return err;
}

/* Returns whether to go on. */
static bool run_step(struct runner *runner, const struct step *step, struct outcome *outcome)
{
	int err = step__is_call(step) ? run_call(runner, step, outcome) :
					run_directive(runner, step, outcome);

	if (err) {
		outcome->state = err == -ESRCH ? STEP_SKIPPED : STEP_UNMET;
		g_strlcpy(outcome->text, error__text(), sizeof(outcome->text));
	}
	if (outcome->state != STEP_DIFFERENT)
		return outcome->state != STEP_UNMET;
	runner->options.patience_ms = PATIENCE_WHEN_ASTRAY_MS;
	return !runner->options.stop_early;
}

void scenario__run(const struct scenario *scenario, const struct run_options *options,
		   struct outcome *outcomes)
{
	struct runner runner = {
		.options = *options,
		.local = local_devices__new(options->device),
		.budget = budget__start(),
		.bindings = g_hash_table_new(g_str_hash, g_str_equal),
		.regions = memory__new_regions(),
		.completions = g_array_new(FALSE, FALSE, sizeof(struct held_completion)),
		.cm_events = g_array_new(FALSE, FALSE, sizeof(struct rdma_cm_event)),
	};

	identity__remember();
	/* Each CM id has a channel of its own, where the recorded program may have had one. */
	process__allow_many_files();
	for (unsigned i = 0; i < scenario->steps->len; i++)
		if (!run_step(&runner, scenario__step(scenario, i), &outcomes[i]))
			break;
}
