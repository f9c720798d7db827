/* Runs a scenario in a child process, with or without a recorder, and says what came of it. */
#pragma once

#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"
#include "reproduction/replay/run.h"

struct replay;

enum replay_result {
	REPLAY_RECURS, /* the step gave the written outcome */
	REPLAY_SUCCEEDS, /* it succeeded instead */
	REPLAY_NEITHER, /* it failed in another way, or was not reached */
};

/* @scenario must outlive the replay, and keep its number of steps. @options may be NULL. */
struct replay *replay__new(const struct scenario *scenario, const struct run_options *options);
void replay__free(struct replay *replay);

/* Runs it with no BPF, and so without its faults. Fails only if no child can be started. */
int replay__run(struct replay *replay);

/* For recorder__run(), any number of times. Each run replaces the outcomes. */
struct workload replay__workload(struct replay *replay);

/* Names step @index among the workload's calls. Fails with -ENOENT if it should give no errno. */
int replay__target(const struct replay *replay, unsigned index, struct target *target);

/* One for each step, from the latest run. Borrowed. */
const struct outcome *replay__outcomes(const struct replay *replay);

/* Whether the kernel has oopsed since the replay was made. */
bool replay__oops(const struct replay *replay);

/* What the latest run says of step @index. With REPLAY_NEITHER, error__text() tells why. */
enum replay_result replay__result(const struct replay *replay, unsigned index);

/* Runs @scenario once with no BPF, and returns replay__result() for step @index. */
enum replay_result scenario__try(const struct scenario *scenario, const struct run_options *options,
				 unsigned index);
