/* Turns rules into an instrument that faults a workload's calls and labels them in its recording.
 */
#pragma once

#include "capture/instrument.h"
#include "inject/rule.h"

enum backend {
	BACKEND_AUTO, /* for each rule the module if it can act and load, else the LSM */
	BACKEND_MODULE,
	BACKEND_LSM,
};

struct injector;

/*
 * Parses @rules, a NULL-terminated list, then chooses each one's back end, which may load the
 * module. A wrong rule is refused before the kernel is touched.
 */
int injector__new(struct injector **injector, const char *const *rules, enum backend backend);

/* For recorder__run(), any number of times: each run counts calls from 1. Borrowed. */
struct instrument *injector__instrument(struct injector *injector);

/* After a run: a notice() for each rule, with how often it fired and by which back end, or never.
 */
void injector__report(const struct injector *injector);

void injector__free(struct injector *injector);
