/* Runs a scenario in a child, whose outcomes come back in shared memory. */
#include "reproduction/experiment/replay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "reproduction/replay/local_devices.h"
#include "reproduction/scenario/step.h"
#include "util/error.h"
#include "util/kernel_log.h"
#include "util/process.h"

#define OOPS_CHECK_MS 1000

static int run_in_child(void *context)
{
	const struct replay *replay = context;

	if (replay->options.quiet)
		dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
	memset(replay->outcomes, 0, replay->size);
	scenario__run(replay->scenario, &replay->options, replay->outcomes);
	return 0;
}

struct replay *replay__new(const struct scenario *scenario, const struct run_options *options)
{
	struct replay *replay = g_new0(struct replay, 1);

	replay->scenario = scenario;
	replay->workload = (struct workload){ .function = run_in_child, .context = replay };
	replay->oopses = kernel_log__oopses();
	replay->options = options ? *options : (struct run_options){ .quiet = true };
	replay->size = (scenario->steps->len + 1) * sizeof(struct outcome);
	replay->outcomes =
		mmap(NULL, replay->size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (replay->outcomes == MAP_FAILED)
		g_error("out of memory for the outcomes of %u steps", scenario->steps->len);
	return replay;
}

void replay__clear(struct replay **replay)
{
	if (*replay)
		munmap((*replay)->outcomes, (*replay)->size);
	g_clear_pointer(replay, g_free);
}

int replay__prepare_faults(const struct replay *replay, bool allowed, struct injector **injector)
{
	g_autofree const char **faults = scenario__faults(replay->scenario);
	int err;

	if (*faults && !replay->scenario->built_in && !allowed)
		return fail(
			-EPERM,
			"%s injects the fault '%s' (--allow-faults permits that; rdmatest runs it without)",
			replay->scenario->source, *faults);
	err = *faults ? injector__new(injector, faults, BACKEND_AUTO) : 0;
	if (!err && *faults && injector__names_consumer(*injector))
		return fail(
			-EPERM,
			"%s has a fault with consumer=, and a scenario may fault only its own calls",
			replay->scenario->source);
	return err;
}

bool replay__oops(const struct replay *replay)
{
	return kernel_log__oopses() > replay->oopses;
}

/* An oops can leave a lock held, and the child waiting for it for ever. */
static void await_child(const struct replay *replay, pid_t child)
{
	struct pollfd ended = { .fd = process__open(child), .events = POLLIN };
	bool stuck = false;

	while (ended.fd >= 0 && !stuck && poll(&ended, 1, OOPS_CHECK_MS) <= 0)
		stuck = replay__oops(replay);
	if (ended.fd >= 0)
		close(ended.fd);
	if (stuck)
		kill(child, SIGKILL);
	while (waitpid(child, NULL, stuck ? WNOHANG : 0) < 0 && errno == EINTR)
		continue;
}

int replay__run(struct replay *replay)
{
	pid_t child;

	/* Loading the providers is most of a short run. */
	local_devices__preload();
	child = fork();

	if (child < 0)
		return fail_errno(-errno, "cannot start a process for %s",
				  replay->scenario->source);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		_exit(run_in_child(replay));
	}
	await_child(replay, child);
	return 0;
}

int replay__target(const struct replay *replay, struct target *target)
{
	const struct step *step = scenario__last(replay->scenario);

	*target = (struct target){ .verb = verb__named(step->verb->name), .err = step->err };
	if (step__is(step, "rdma_establish"))
		target->verb = verb__named("rdma_accept");
	if (!target->verb)
		return fail(-ENOENT, "this %s is not a call", step->verb->name);
	for (unsigned i = 0; i < replay->scenario->steps->len - 1; i++) {
		const struct step *earlier = scenario__step(replay->scenario, i);

		target->skip += earlier->verb == step->verb && earlier->err == step->err;
	}
	return 0;
}

static enum replay_result neither(const struct replay *replay, unsigned index)
{
	const struct step *step = scenario__step(replay->scenario, index);
	const struct outcome *outcome = &replay->outcomes[index];

	if (outcome->state == STEP_RUNNING || outcome->state == STEP_NOT_REACHED)
		fail(-EIO, "the process ended in %s", step->verb->name);
	else if (outcome->state == STEP_DIFFERENT)
		fail(-EIO, "%s gave %s", step->verb->name, outcome->text);
	else
		fail(-EIO, "%s did not run: %s", step->verb->name, outcome->text);
	return REPLAY_NEITHER;
}

enum replay_result replay__result(const struct replay *replay, unsigned index)
{
	const struct outcome *outcome = &replay->outcomes[index];

	/* After an earlier step has failed, the same errno may well have another cause. */
	for (unsigned i = 0; i < index; i++) {
		const struct outcome *earlier = &replay->outcomes[i];

		if (earlier->state != STEP_AS_WRITTEN && earlier->state != STEP_SKIPPED &&
		    (earlier->state != STEP_DIFFERENT || earlier->failed))
			return neither(replay, i);
	}
	if (outcome->state == STEP_AS_WRITTEN)
		return REPLAY_RECURS;
	if (outcome->state == STEP_DIFFERENT && !outcome->failed)
		return REPLAY_SUCCEEDS;
	return neither(replay, index);
}

enum replay_result scenario__try(const struct scenario *scenario, const struct run_options *options)
{
	replay_autoptr *replay = replay__new(scenario, options);

	return replay__run(replay) ? REPLAY_NEITHER :
				     replay__result(replay, scenario->steps->len - 1);
}
