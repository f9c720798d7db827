/* The evidence of one recording, and the finders that each make one type of finding from it. */
#pragma once

#include "diagnosis/peers/ends.h"
#include "model/ending.h"
#include "model/wait.h"

#define MOST_WARNING_LINES 32

/* The last word on a thread or a QP. */
struct seen_wait {
	struct event *event;
	struct wait wait;
	const struct qp_end *qp; /* or NULL */
	struct event *call; /* the thread's latest that was long or counted events, or NULL */
};

struct seen_ending {
	struct event *event;
	struct ending ending;
};

/* A process that was waiting for something, failed, ended badly or was asked to end. */
struct seen_process {
	GPtrArray *waits; /* of struct seen_wait */
	const struct seen_ending *interrupt, *exit; /* the first of each that was bad, or NULL */
	struct event *failure; /* its first failed call, completion or event, or NULL */
	uint64_t open_failure; /* the seq of its latest, or 0 once it has made an object since */
};

/* Its lists are bounded. */
struct run {
	struct recording *recording;
	GHashTable *runs; /* of the whole reading: a struct recording -> its struct run */
	GPtrArray *findings; /* of the whole reading */

	uint64_t calls;
	GHashTable *devices; /* the interned names of those that were used */
	GHashTable *processes; /* pid -> struct seen_process */
	GHashTable *first_opens; /* pid -> the seq at which it first opened a device */
	uint64_t last_failure; /* a seq, or 0 */
	GPtrArray *waits; /* of struct seen_wait, in the order in which they were first seen */
	GPtrArray *endings; /* of struct seen_ending, in order */
	GPtrArray *log; /* the lines of the kernel's log that start or follow a warning */
	GPtrArray *logged_calls; /* those in which the kernel logged something */
	GPtrArray *context; /* the events of the kinds "obstacle" and "lost_pages" */
};

/* Never NULL. */
const struct seen_process *run__process(const struct run *run, uint32_t pid);

/*
 * Adds a finding of @type, with the seq, time, process and object of @near, and with a text that
 * says what was seen. Returns it, borrowed, for its cause to be set through event__diagnosis().
 */
struct event *run__add_finding(struct run *run, const struct event *near, const char *type,
			       const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Each returns whether what it found accounts for a failure of the program. */
bool run__find_hangs(struct run *run);
bool run__find_in_context(struct run *run);
bool run__find_warnings(struct run *run);

/* The last resort. It returns a remark in place of a finding if it is no failure, or else NULL.
 * @failed says that some call, completion or event of the whole reading has failed. */
struct event *run__find_ending(struct run *run, bool failed);
