/* verbtrace replay: issues a scenario's or a recording's calls again, and compares the outcomes. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/faults.h"
#include "cli/outcomes.h"
#include "cli/recording.h"
#include "recording/host/features.h"
#include "render/failure.h"
#include "reproduction/experiment/origin.h"
#include "reproduction/extract/extract.h"
#include "util/error.h"
#include "util/output.h"
#include "util/text.h"

#define MOST_REPEATS 1000000

/* Finding an origin runs the scenario again, which takes seconds on some kernels. */
#define MOST_ORIGINS 3

enum {
	KEY_ALLOW_REMOTE = CLI_LONG_ONLY,
	KEY_ALLOW_FAULTS,
	KEY_BISECT,
	KEY_CALL,
	KEY_REPEAT,
	KEY_NO_ORIGIN,
};

struct job {
	struct run_options run;
	struct extract_options extract;
	const char *output;
	uint64_t repeat;
	bool allow_faults;
	bool bisect;
	bool no_origin;

	struct scenario *scenario;
	struct replay *replay;
	struct injector *injector;
	struct recorder *recorder;
};

static void read_options(struct job *job, int argc, char **argv)
{
	int key;

	job->repeat = 1;
	while ((key = cli__next_option(&replay_command, argc, argv)) != -1) {
		if (key == 'o')
			job->output = optarg;
		else if (key == 'd')
			job->run.device = optarg;
		else if (key == KEY_CALL)
			job->extract.seq = cli__call_number(&replay_command, optarg);
		else if (key == KEY_REPEAT && (!text__parse_number(optarg, &job->repeat) ||
					       !job->repeat || job->repeat > MOST_REPEATS))
			exit(cli__usage_error(&replay_command,
					      "--repeat takes a number from 1 to %d",
					      MOST_REPEATS));
		job->run.allow_remote |= key == KEY_ALLOW_REMOTE;
		job->allow_faults |= key == KEY_ALLOW_FAULTS;
		job->bisect |= key == KEY_BISECT;
		job->no_origin |= key == KEY_NO_ORIGIN;
	}
	job->extract.real_peer = job->run.allow_remote;
	job->extract.whole = !job->bisect && !job->extract.seq;
}

static int open_recorder(struct job *job)
{
	return job->recorder ? 0 : recorder__open(&job->recorder);
}

/* Returns 0, or EXIT_TROUBLE after a message. */
static int run_once(struct job *job)
{
	struct instrument *faults[] = { job->injector ? injector__instrument(job->injector) : NULL,
					NULL };
	struct workload workload = replay__workload(job->replay);
	struct run_result result;

	fflush(stdout);
	if (job->output)
		return recording__run(
			       &(struct recording_options){
				       .output = job->output,
				       .origin = job->no_origin ? ORIGIN_OFF : ORIGIN_DEFAULT },
			       &workload, faults) == EXIT_TROUBLE ?
			       EXIT_TROUBLE :
			       0;
	if (!job->injector)
		return replay__run(job->replay) ? cli__fail() : 0;
	if (open_recorder(job) || recorder__run(job->recorder, &workload, faults, NULL, &result))
		return cli__fail();
	if (result.interrupted)
		cli__say("interrupted");
	return result.interrupted ? EXIT_TROUBLE : 0;
}

/* It is looked for under the errno that the step gave, whatever was written. */
static int show_origin(struct job *job, unsigned index, int err)
{
	scenario_autofree struct scenario *prefix = scenario__copy(job->scenario);
	text_writer_auto writer = text_writer__for(stdout);
	origin_auto *origin = NULL;
	struct workload workload;
	struct replay *replay;
	struct target target;
	int status;

	g_ptr_array_set_size(prefix->steps, index + 1);
	for (unsigned i = 0; i < index; i++)
		scenario__step(prefix, i)->err = replay__outcomes(job->replay)[i].err;
	scenario__step(prefix, index)->err = err;
	replay = replay__new(prefix, &job->run);
	workload = replay__workload(replay);
	status = open_recorder(job)				?:
			 replay__target(replay, index, &target) ?:
			 experiment__find_origin(job->recorder, &workload, &target, &origin);
	replay__free(replay);
	if (status)
		return status;
	text_writer__add(&writer, TONE_BAD, "%s failed with %s", target.verb->name,
			 errno__name(err));
	text_writer__end_line(&writer);
	failure__add_origin(&writer, origin);
	text_writer__flush(&writer, stdout);
	return 0;
}

/* The comparison stands without them, so trouble here is only reported. */
static void show_origins(struct job *job)
{
	const struct outcome *outcomes = replay__outcomes(job->replay);
	unsigned shown = 0;

	for (unsigned i = 0; i < job->scenario->steps->len; i++) {
		if (!outcomes[i].err || outcomes[i].err == ETIME || outcomes[i].state == STEP_UNMET)
			continue;
		fflush(stdout);
		if (shown++ == MOST_ORIGINS) {
			cli__say("with -o FILE, every failure gets its origin");
			return;
		}
		if (feature__require(FEATURE_PRIVILEGES) || show_origin(job, i, outcomes[i].err)) {
			cli__say("the origin of the failure is not known: %s", error__text());
			return;
		}
	}
}

static bool is_as_written(const struct job *job)
{
	return !outcomes__status(job->scenario, job->replay);
}

static int compare(struct job *job)
{
	uint64_t matched = 0;
	int status = -1;

	for (uint64_t round = 1; round <= job->repeat; round++) {
		if (run_once(job))
			return EXIT_TROUBLE;
		matched += is_as_written(job);
		/* One run is shown: the first that differs, or else the last. */
		if (status >= 0 || (matched == round && round < job->repeat))
			continue;
		status = outcomes__conclude(job->scenario, job->replay, false);
		if (status == EXIT_TROUBLE)
			return status;
		if (!job->no_origin && !job->injector && !job->output)
			show_origins(job);
	}
	if (job->repeat > 1)
		printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " runs were as written\n",
		       matched, job->repeat);
	return status;
}

static void name_stand_ins(const struct job *job)
{
	const struct outcome *outcomes = replay__outcomes(job->replay);

	for (unsigned i = 0; i < job->scenario->steps->len; i++)
		if (step__is(scenario__step(job->scenario, i), "device") &&
		    outcomes[i].state == STEP_AS_WRITTEN && *outcomes[i].text) {
			cli__say("%s", outcomes[i].text);
			return;
		}
}

/* A flaky failure is bad if it recurs in any run, and good only if the call succeeds in all. */
static int bisect(struct job *job)
{
	int failure = scenario__failure(job->scenario);
	g_autofree char *doubt = NULL;
	const char *verb;

	if (failure < 0) {
		cli__say("%s holds no failure to look for (write its errno after '=>')",
			 job->scenario->source);
		return EXIT_TROUBLE;
	}
	verb = scenario__step(job->scenario, failure)->verb->name;
	for (uint64_t round = 0; round < job->repeat; round++) {
		enum replay_result result;

		if (run_once(job))
			return EXIT_TROUBLE;
		if (replay__oops(job->replay)) {
			printf("bad: the kernel oopsed during the run\n");
			return 1;
		}
		if (!round)
			name_stand_ins(job);
		result = replay__result(job->replay, failure);
		if (result == REPLAY_RECURS) {
			printf("bad: %s gave %s again\n", verb,
			       replay__outcomes(job->replay)[failure].text);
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
	struct job job = { 0 };
	const char *input;
	int status;

	read_options(&job, argc, argv);
	input = optind < argc ? argv[optind] : DEFAULT_RECORDING;
	if (argc - optind > 1)
		return cli__usage_error(&replay_command, "it takes one scenario or recording");
	if (job.output && (job.repeat > 1 || output__same_file(job.output, input)))
		return cli__usage_error(&replay_command,
					"-o records one run, into another file than the input");
	if (scenario__open(&job.scenario, input, &job.extract) ||
	    faults__prepare(&job.injector, job.scenario, job.allow_faults)) {
		status = cli__fail();
	} else {
		job.replay = replay__new(job.scenario, &job.run);
		status = job.bisect ? bisect(&job) : compare(&job);
	}
	if (job.injector) {
		fflush(stdout);
		if (status != EXIT_TROUBLE)
			injector__report(job.injector);
		injector__free(job.injector);
	}
	if (job.recorder)
		recorder__close(job.recorder);
	replay__free(job.replay);
	scenario__free(job.scenario);
	return status;
}

const struct command replay_command = {
	.name = "replay",
	.summary = "Issue the calls of a scenario or a recording again, and compare the outcomes",
	.usage = "[OPTION]... [NAME | SCENARIO | FILE]",
	.options =
		(const struct cli_option[]){
			{ KEY_BISECT, "bisect", NULL,
			  "exit with 1 if the failure recurs, 0 if not, else 125" },
			{ KEY_CALL, "call", "SEQ",
			  "only this call of a recording, and what it needs" },
			{ KEY_REPEAT, "repeat", "N", "run it N times, for a flaky failure" },
			{ KEY_ALLOW_FAULTS, "allow-faults", NULL,
			  "inject the faults of a scenario that is not built in" },
			RUN_OPTIONS(KEY_ALLOW_REMOTE),
			{ KEY_NO_ORIGIN, "no-origin", NULL,
			  "do not look for the kernel function that refused" },
			{ 'o', "output", "FILE", "also record the run" },
			{ 0 },
		},
	.example = "git bisect run verbtrace-vm --kernel . -- verbtrace replay --bisect bug.scn",
	.run = run,
};
