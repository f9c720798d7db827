/* verbtrace replay: issues a scenario's or a recording's calls again, and compares the outcomes. */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "capture/features.h"
#include "cli/commands.h"
#include "cli/outcomes.h"
#include "cli/recording.h"
#include "experiment/origin.h"
#include "inject/injector.h"
#include "render/failure.h"
#include "scenario/extract.h"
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

struct session {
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

static void read_options(struct session *session, int argc, char **argv)
{
	int key;

	session->repeat = 1;
	while ((key = cli__next_option(&replay_command, argc, argv)) != -1) {
		if (key == 'o')
			session->output = optarg;
		else if (key == 'd')
			session->run.device = optarg;
		else if (key == KEY_CALL)
			session->extract.seq = cli__call_number(&replay_command, optarg);
		else if (key == KEY_REPEAT && (!text__parse_number(optarg, &session->repeat) ||
					       !session->repeat || session->repeat > MOST_REPEATS))
			exit(cli__usage_error(&replay_command,
					      "--repeat takes a number from 1 to %d",
					      MOST_REPEATS));
		session->run.allow_remote |= key == KEY_ALLOW_REMOTE;
		session->allow_faults |= key == KEY_ALLOW_FAULTS;
		session->bisect |= key == KEY_BISECT;
		session->no_origin |= key == KEY_NO_ORIGIN;
	}
	session->extract.real_peer = session->run.allow_remote;
	session->extract.whole = !session->bisect && !session->extract.seq;
}

static int prepare_faults(struct session *session)
{
	g_autofree const char **faults = scenario__faults(session->scenario);

	if (!*faults)
		return 0;
	if (!session->scenario->built_in && !session->allow_faults)
		return fail(
			-EPERM,
			"%s injects the fault '%s' (--allow-faults permits that; rdmatest runs it without)",
			session->scenario->source, *faults);
	return injector__new(&session->injector, faults, BACKEND_AUTO);
}

static int open_recorder(struct session *session)
{
	return session->recorder ? 0 : recorder__open(&session->recorder);
}

/* Returns 0, or EXIT_TROUBLE after a message. */
static int run_once(struct session *session)
{
	struct instrument *faults[] = {
		session->injector ? injector__instrument(session->injector) : NULL, NULL
	};
	struct workload workload = replay__workload(session->replay);
	struct run_result result;

	fflush(stdout);
	if (session->output)
		return recording__run(
			       &(struct recording_options){
				       .output = session->output,
				       .origin = session->no_origin ? ORIGIN_OFF : ORIGIN_DEFAULT },
			       &workload, faults) == EXIT_TROUBLE ?
			       EXIT_TROUBLE :
			       0;
	if (!session->injector)
		return replay__run(session->replay) ? cli__fail() : 0;
	return open_recorder(session) ||
			       recorder__run(session->recorder, &workload, faults, NULL, &result) ?
		       cli__fail() :
		       0;
}

/* It is looked for under the errno that the step gave, whatever was written. */
static int show_origin(struct session *session, unsigned index, int err)
{
	scenario_autofree struct scenario *prefix = scenario__copy(session->scenario);
	pen_auto pen = pen__for(stdout);
	json_auto_t *notes = NULL;
	struct workload workload;
	struct replay *replay;
	struct target target;
	int status;

	g_ptr_array_set_size(prefix->steps, index + 1);
	for (unsigned i = 0; i < index; i++)
		scenario__step(prefix, i)->err = replay__outcomes(session->replay)[i].err;
	scenario__step(prefix, index)->err = err;
	replay = replay__new(prefix, &session->run);
	workload = replay__workload(replay);
	status = open_recorder(session)				?:
			 replay__target(replay, index, &target) ?:
			 experiment__find_origin(session->recorder, &workload, &target, &notes);
	replay__free(replay);
	if (status)
		return status;
	pen__add(&pen, TONE_BAD, "%s failed with %s", target.verb->name, errno__name(err));
	pen__end_line(&pen);
	failure__add_origin(&pen, notes);
	pen__flush(&pen, stdout);
	return 0;
}

/* The comparison stands without them, so trouble here is only reported. */
static void show_origins(struct session *session)
{
	const struct outcome *outcomes = replay__outcomes(session->replay);
	unsigned shown = 0;

	for (unsigned i = 0; i < session->scenario->steps->len; i++) {
		if (!outcomes[i].err || outcomes[i].err == ETIME || outcomes[i].state == STEP_UNMET)
			continue;
		fflush(stdout);
		if (shown++ == MOST_ORIGINS) {
			cli__say("with -o FILE, every failure gets its origin");
			return;
		}
		if (feature__require(FEATURE_PRIVILEGES) ||
		    show_origin(session, i, outcomes[i].err)) {
			cli__say("the origin of the failure is not known: %s", error__text());
			return;
		}
	}
}

static bool is_as_written(const struct session *session)
{
	return !outcomes__status(session->scenario, session->replay);
}

static int compare(struct session *session)
{
	uint64_t matched = 0;
	int status = -1;

	for (uint64_t round = 1; round <= session->repeat; round++) {
		if (run_once(session))
			return EXIT_TROUBLE;
		matched += is_as_written(session);
		/* One run is shown: the first that differs, or else the last. */
		if (status >= 0 || (matched == round && round < session->repeat))
			continue;
		status = outcomes__conclude(session->scenario, session->replay, false);
		if (status == EXIT_TROUBLE)
			return status;
		if (!session->no_origin && !session->injector && !session->output)
			show_origins(session);
	}
	if (session->repeat > 1)
		printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " runs were as written\n",
		       matched, session->repeat);
	return status;
}

/* A flaky failure is bad if it recurs in any run, and good only if the call succeeds in all. */
static int bisect(struct session *session)
{
	int failure = scenario__failure(session->scenario);
	g_autofree char *doubt = NULL;
	const char *verb;

	if (failure < 0) {
		cli__say("%s holds no failure to look for (write its errno after '=>')",
			 session->scenario->source);
		return EXIT_TROUBLE;
	}
	verb = scenario__step(session->scenario, failure)->verb->name;
	for (uint64_t round = 0; round < session->repeat; round++) {
		enum verdict verdict;

		if (run_once(session))
			return EXIT_TROUBLE;
		if (replay__oops(session->replay)) {
			printf("bad: the kernel oopsed during the run\n");
			return 1;
		}
		verdict = replay__verdict(session->replay, failure);
		if (verdict == VERDICT_RECURS) {
			printf("bad: %s gave %s again\n", verb,
			       replay__outcomes(session->replay)[failure].text);
			return 1;
		}
		if (verdict == VERDICT_NEITHER && !doubt)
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
	struct session session = { 0 };
	const char *input;
	int status;

	read_options(&session, argc, argv);
	input = optind < argc ? argv[optind] : DEFAULT_RECORDING;
	if (argc - optind > 1)
		return cli__usage_error(&replay_command, "it takes one scenario or recording");
	if (session.output && (session.repeat > 1 || output__same_file(session.output, input)))
		return cli__usage_error(&replay_command,
					"-o records one run, into another file than the input");
	if (scenario__open(&session.scenario, input, &session.extract) ||
	    prepare_faults(&session)) {
		status = cli__fail();
	} else {
		session.replay = replay__new(session.scenario, &session.run);
		status = session.bisect ? bisect(&session) : compare(&session);
	}
	if (session.injector) {
		fflush(stdout);
		if (status != EXIT_TROUBLE)
			injector__report(session.injector);
		injector__free(session.injector);
	}
	if (session.recorder)
		recorder__close(session.recorder);
	replay__free(session.replay);
	scenario__free(session.scenario);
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
