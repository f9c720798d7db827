/* verbtrace replay: issues a scenario's or a recording's calls again, and compares the outcomes. */
#include <errno.h>
#include <stdio.h>

#include "cli/commands.h"
#include "cli/outcomes.h"
#include "cli/recording.h"
#include "recording/host/features.h"
#include "render/failure.h"
#include "reproduction/experiment/origin.h"
#include "reproduction/extract/extract.h"
#include "util/error.h"
#include "util/output.h"
#include "util/progress.h"
#include "util/text.h"

#define MOST_REPEATS 1000000

/* Finding an origin runs the scenario again, which takes seconds on some kernels. */
#define MOST_ORIGINS 3

static struct run_options run_options;
static struct extract_options which;
static const char *output;
static uint64_t repeat = 1;
static bool allow_faults, bisecting, no_origin;

static struct recorder *recorder; /* opened on first use */

static int parse_repeat(const char *text)
{
	if (!text__parse_number(text, &repeat) || !repeat || repeat > MOST_REPEATS)
		return fail(-EINVAL, "--repeat takes a number from 1 to %d", MOST_REPEATS);
	return 0;
}

static const struct cli_option options[] = {
	{ 0, "bisect", NULL, "exit with 1 if the failure recurs, 0 if not, else 125",
	  .flag = &bisecting },
	{ 0, "call", "SEQ", "only this call of a recording, and what it needs", .seq = &which.seq },
	{ 0, "repeat", "N", "run it N times, for a flaky failure", .parse = parse_repeat },
	{ 0, "allow-faults", NULL, "inject the faults of a scenario that is not built in",
	  .flag = &allow_faults },
	MAY_CRASH_OPTION,
	RUN_OPTIONS(run_options),
	{ 0, "no-origin", NULL, "do not look for the kernel function that refused",
	  .flag = &no_origin },
	{ 'o', "output", "FILE", "also record the run", .text = &output },
	{ 0 },
};

/* @faults may be NULL. */
static int run_once(struct replay *replay, struct instrument *faults)
{
	struct recording recording = { replay->workload, output,
				       no_origin ? ORIGIN_OFF : ORIGIN_DEFAULT, .faults = faults };
	progress_auto *stage =
		output ? NULL : progress__start("running %s", replay->scenario->source);
	struct run_result result;
	int err;

	fflush(stdout);
	if (output)
		return recording__make(&recording, &result.status);
	if (!faults)
		return replay__run(replay);
	err = recorder__open(&recorder, HOOKS_AUTO) ?:
						      recorder__run(recorder, &replay->workload,
								    (struct instrument *[]){ faults, NULL }, NULL, &result);
	return err ?: result.interrupted ? fail(-EINTR, "interrupted") : 0;
}

/* It is looked for under the errno that the step gave, whatever was written. */
static int show_origin(const struct replay *whole, unsigned index)
{
	scenario_autofree struct scenario *prefix = scenario__copy(whole->scenario);
	text_writer_auto writer = text_writer__for(stdout);
	replay_autoptr *replay = NULL;
	origin_auto *origin = NULL;
	struct target target;
	int err;

	g_ptr_array_set_size(prefix->steps, index + 1);
	for (unsigned i = 0; i <= index; i++)
		scenario__step(prefix, i)->err = whole->outcomes[i].err;
	replay = replay__new(prefix, &run_options);
	if (recorder__open(&recorder, HOOKS_AUTO) || replay__target(replay, &target))
		return -ENOENT;
	err = experiment__find_origin(recorder, &replay->workload, &target, &origin);
	if (err == -ENOENT && replay->outcomes[index].err == target.err)
		return fail(
			err,
			"no system call gave %s, so it came from a library ('verbtrace explain' names it)",
			errno__name(target.err));
	if (err)
		return err;
	text_writer__add(&writer, TONE_BAD, "%s failed with %s", target.verb->name,
			 errno__name(target.err));
	text_writer__end_line(&writer);
	failure__add_origin(&writer, origin);
	text_writer__flush(&writer, stdout);
	return 0;
}

/* The comparison stands without them, so trouble here is only reported. */
static void show_origins(const struct replay *replay)
{
	const struct outcome *outcomes = replay->outcomes;
	unsigned shown = 0;

	for (unsigned i = 0; i < replay->scenario->steps->len; i++) {
		if (!outcomes[i].err || outcomes[i].err == ETIME || outcomes[i].state == STEP_UNMET)
			continue;
		fflush(stdout);
		if (shown++ == MOST_ORIGINS) {
			cli__say("with -o FILE, every failure gets its origin");
			return;
		}
		if (feature__require(FEATURE_PRIVILEGES) || show_origin(replay, i)) {
			cli__say("the origin of the failure is not known: %s", error__text());
			return;
		}
	}
}

static int compare(struct replay *replay, struct instrument *faults)
{
	uint64_t matched = 0;
	int status = -1;

	for (uint64_t round = 1; round <= repeat; round++) {
		if (run_once(replay, faults))
			return cli__fail();
		matched += !outcomes__status(replay);
		/* One run is shown: the first that differs, or else the last. */
		if (status >= 0 || (matched == round && round < repeat))
			continue;
		status = outcomes__conclude(replay, false);
		if (status == EXIT_TROUBLE)
			return status;
		if (!no_origin && !faults && !output)
			show_origins(replay);
	}
	if (repeat > 1)
		printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " runs were as written\n",
		       matched, repeat);
	return status;
}

static void name_stand_ins(const struct replay *replay)
{
	const struct outcome *outcomes = replay->outcomes;

	for (unsigned i = 0; i < replay->scenario->steps->len; i++)
		if (step__is(scenario__step(replay->scenario, i), "device") &&
		    outcomes[i].state == STEP_AS_WRITTEN && *outcomes[i].text) {
			cli__say("%s", outcomes[i].text);
			return;
		}
}

/* A flaky failure is bad if it recurs in any run, and good only if the call succeeds in all. */
static int bisect(struct replay *replay, struct instrument *faults)
{
	int failure = scenario__failure(replay->scenario);
	g_autofree char *doubt = NULL;
	const char *verb;

	if (failure < 0) {
		cli__say("%s holds no failure to look for (write its errno after '=>')",
			 replay->scenario->source);
		return EXIT_TROUBLE;
	}
	verb = scenario__step(replay->scenario, failure)->verb->name;
	for (uint64_t round = 0; round < repeat; round++) {
		enum replay_result result;

		if (run_once(replay, faults))
			return cli__fail();
		if (replay__oops(replay)) {
			printf("bad: the kernel oopsed during the run\n");
			return 1;
		}
		if (!round)
			name_stand_ins(replay);
		result = replay__result(replay, failure);
		if (result == REPLAY_RECURS) {
			printf("bad: %s gave %s again\n", verb, replay->outcomes[failure].text);
			return 1;
		}
		if (result == REPLAY_NEITHER && !doubt)
			doubt = text__printable(error__text());
	}
	if (doubt)
		cli__say("skip: %s", doubt);
	else
		printf("good: %s succeeded\n", verb);
	return doubt ? EXIT_TROUBLE : 0;
}

static int run(int argc, char **argv)
{
	const char *const *input = cli__recordings(cli__parse(&replay_command, argc, argv));
	scenario_autofree struct scenario *scenario = NULL;
	replay_autoptr *replay = NULL;
	injector_autoptr *injector = NULL;
	int status;

	if (input[1])
		return cli__usage_error(&replay_command, "it takes one scenario or recording");
	if (output && (repeat > 1 || output__same_file(output, *input)))
		return cli__usage_error(&replay_command,
					"-o records one run, into another file than the input");
	which.real_peer = run_options.allow_remote;
	which.whole = !bisecting && !which.seq;
	if (scenario__open(&scenario, *input, &which))
		return cli__fail();
	replay = replay__new(scenario, &run_options);
	if (replay__prepare_faults(replay, allow_faults, &injector))
		return cli__fail();
	status = (bisecting ? bisect : compare)(replay, injector__instrument(injector));
	fflush(stdout);
	if (injector && status != EXIT_TROUBLE)
		injector__report(injector);
	recorder__close(recorder);
	return status;
}

const struct command replay_command = {
	.name = "replay",
	.summary = "Issue the calls of a scenario or a recording again, and compare the outcomes",
	.usage = "[OPTION]... [NAME | SCENARIO | FILE]",
	.options = options,
	.example = "git bisect run verbtrace-vm --kernel . -- verbtrace replay --bisect bug.scn",
	.run = run,
};
