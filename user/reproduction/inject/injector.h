/*
 * Turns rules into an instrument that faults a workload's calls and labels them in its recording.
 */
#pragma once

#include "recording/capture/instrument.h"
#include "reproduction/inject/backend.h"
#include "reproduction/inject/steps.h"

struct injector;

/*
 * Parses @rules, a NULL-terminated list, then chooses each one's back end, which may load the
 * module. A wrong rule is refused before the kernel is touched.
 */
int injector__new(struct injector **injector, const char *const *rules, enum backend backend);

/*
 * An injector for faults inside verbs, which has no rule yet. Until it has, each call's steps are
 * listed. It is isolated from the start.
 */
int injector__new_inside(struct injector **injector);

/* Makes @rule, an alloc= or a firmware=, the one rule of such an injector. */
int injector__replace(struct injector *injector, const char *rule);

/* NULL unless it acts inside verbs. */
struct steps *injector__steps(const struct injector *injector);

/* For recorder__run(), any number of times: each run counts calls from 1. NULL for NULL. */
struct instrument *injector__instrument(struct injector *injector);

/* Whether a rule names a kernel consumer. It acts only in a run that records those. */
bool injector__names_consumer(const struct injector *injector);

/*
 * Leaves only the rule at @index in force. From then on the BPF programs stay loaded between runs,
 * which must all be of one recorder.
 */
void injector__isolate(struct injector *injector, size_t index);

/* After a run: whether a rule did anything. */
bool injector__fired(const struct injector *injector);

enum backend injector__backend(const struct injector *injector, size_t index);

/*
 * After a run: a notice() for each rule, with how often it fired and by which back end, or never.
 */
void injector__report(const struct injector *injector);

/* Frees *@owner, which may be NULL. */
void injector__clear(struct injector **owner);
#define injector_autoptr __attribute__((cleanup(injector__clear))) struct injector
