/* What can be done to each verb: its driver operation, and the events that go with it. */
#pragma once

#include "inject_module.h"
#include "verbs/verb.h"

/* An error that can take the place of the CM event that answers a verb. */
struct cm_fault {
	const char *verb;
	int event;
	int status; /* unless the rule gives one */
	uint32_t replaces; /* a bit for each event that stands for success */
};

/* OPERATION_NONE if verbtrace.ko wraps none for @verb. */
enum inject_operation verb__operation(const struct verb *verb);

/* Fails with what does go with @verb. */
int cm_fault__find(const struct verb *verb, int event, const struct cm_fault **fault);

/* Whether an async event is for the whole device or a port, and not for one object. */
bool async_event__is_for_device(int event);

/* Fails with the reason if a call of @verb cannot raise this async event. */
int async_event__check(const struct verb *verb, int event);
