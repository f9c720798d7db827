/*
 * Explains error completions and CM events from both ends of their connections, which may lie in
 * different recordings. It never compares the clocks of two recordings.
 */
#pragma once

#include "recording/decode/event.h"

struct peers;
struct recording;

struct peers *peers__new(void);
void peers__free(struct peers *peers);

/* Takes every event of every recording: all of one recording, then all of the next. */
void peers__feed(struct peers *peers, struct event *event);

/* The recording of the event that was fed last. */
struct recording *peers__recording(const struct peers *peers);

/*
 * Pairs the ends and adds notes ("cause", "fix", "local", "peer", "settings", "flushed",
 * "consequence") to the completions and events that were fed. It also decides whether a flush is
 * a failure, so ask event__is_failure() afterwards. Call it once.
 */
void peers__finish(struct peers *peers);

/* Gives the same notes and answer to an event of a second reading of the same recordings. */
void peers__annotate(const struct peers *peers, struct event *event);

/* New EVENT_FINDINGs on what the two ends of a connection disagree about. Borrowed. */
const GPtrArray *peers__findings(const struct peers *peers);
