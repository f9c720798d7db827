/* Runs a scenario in a child process, with or without a recorder, and says what came of it. */
#pragma once

#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"
#include "reproduction/inject/injector.h"
#include "reproduction/replay/run.h"

struct replay {
	const struct scenario *scenario;
	struct run_options options;
	struct workload workload; /* for recorder__run(), any number of times */
	struct outcome *outcomes; /* one for each step, from the latest run */
	size_t size; /* of their mapping */
	uint64_t oopses; /* before its first run */
};

enum replay_result {
	REPLAY_RECURS, /* the step gave the written outcome */
	REPLAY_SUCCEEDS, /* it succeeded instead */
	REPLAY_NEITHER, /* it failed in another way, or was not reached */
};

/* @scenario must outlive the replay, and keep its number of steps. @options may be NULL. */
struct replay *replay__new(const struct scenario *scenario, const struct run_options *options);

/* Frees *@replay, which may be NULL. */
void replay__clear(struct replay **replay);
#define replay_autoptr __attribute__((cleanup(replay__clear))) struct replay

/*
 * Sets *@injector if the scenario has faults. Fails if it has some and is neither built in nor
 * @allowed.
 */
int replay__prepare_faults(const struct replay *replay, bool allowed, struct injector **injector);

/* Runs it with no BPF, and so without its faults. Fails only if no child can be started. */
int replay__run(struct replay *replay);

/* Names the last step among the workload's calls. Fails with -ENOENT if it is no call. */
int replay__target(const struct replay *replay, struct target *target);

/* Whether the kernel has oopsed since the replay was made. */
bool replay__oops(const struct replay *replay);

/* What the latest run says of step @index. With REPLAY_NEITHER, error__text() tells why. */
enum replay_result replay__result(const struct replay *replay, unsigned index);

/* Runs @scenario once with no BPF, and returns replay__result() for its last step. */
enum replay_result scenario__try(const struct scenario *scenario,
				 const struct run_options *options);
