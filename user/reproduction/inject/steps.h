/* An injector's account of the allocations and firmware commands inside the calls of one run. */
#pragma once

#include "recording/capture/instrument.h"
#include "reproduction/inject/inside.h"

/* The latest step that a rule failed. */
struct failed_step {
	const struct site *site; /* NULL if there was none */
	bool returned; /* its call did */
	int err; /* then the call's positive errno, or 0 */
};

struct steps {
	struct inside *inside;
	bool listing; /* no rule is in force, and every step is reported */
	uint64_t start;
	GHashTable *waiting; /* a kernel tid -> the struct ring_steps of its call */
	struct failed_step failed;
};

int steps__open(struct steps **result);
void steps__close(struct steps *steps);

void steps__begin_run(struct steps *steps, bool listing);
void steps__on_record(struct steps *steps, const struct ring_step *step);

/*
 * Gives @call the note "failed_step". When listing, it gets "steps" instead: for each kind of step,
 * the numbers of their sites.
 */
void steps__on_call(struct steps *steps, struct record *call, uint32_t kernel_tid);

/* After a run: notices on the failed step, and on the memory that the run's calls left behind. */
void steps__report(struct steps *steps);
