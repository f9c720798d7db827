/*
 * Finds what went wrong in a run that no failed call, completion or event shows: a hang, a kernel
 * warning, or a program that failed for a reason that the recording does not hold.
 */
#pragma once

#include "diagnosis/peers/peers.h"

struct findings;

struct findings *findings__new(struct peers *peers);
void findings__free(struct findings *findings);

/* Takes every event, just after peers__feed() has. */
void findings__feed(struct findings *findings, struct event *event);

/*
 * After peers__finish(), returns every EVENT_FINDING that needed the whole reading, those of the
 * peers too. Borrowed. @failed says that some call, completion or event has failed.
 */
const GPtrArray *findings__finish(struct findings *findings, bool failed);

/*
 * What to say in place of "nothing failed" of a program that was interrupted or still runs: an
 * event in the form of a finding that is no failure. Borrowed, or NULL.
 */
const struct event *findings__remark(const struct findings *findings);
