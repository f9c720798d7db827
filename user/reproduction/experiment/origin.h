/* Finds the origin of failed calls: the deepest function whose error reached the caller. */
#pragma once

#include "model/origin.h"
#include "reproduction/experiment/recorder.h"
#include "reproduction/experiment/target.h"

/* Whether this kernel has multi-kprobes, which make live origins quick to arm. */
bool origin__live_is_quick(void);

/*
 * An instrument that notes the origin of each failed call as it happens. Unless it is @required,
 * a failure to arm it is only a notice().
 */
struct instrument *origin__new_live(bool required);

/* Whether a call got no origin because its driver had only just been loaded. A replay can tell. */
bool origin__missed_calls(const struct instrument *instrument);

void origin__free(struct instrument *instrument);

/*
 * Runs @workload again, twice where there are no multi-kprobes, and gives the new *@origin of
 * @target. Fails with -ENOENT if the failure did not recur.
 */
int experiment__find_origin(struct recorder *recorder, const struct workload *workload,
			    const struct target *target, struct origin **origin);

/*
 * Replays each distinct failure of the finished recording @path, except harmless, injected and
 * located ones, and adds their origins to it. Spends 30 s at most, and says what it does with
 * notice(). Fails only if the origins cannot be written.
 */
int experiment__annotate_origins(struct recorder *recorder, const char *path);
