/* Finds a recording's failure, and which of the calls before it that failure depends on. */
#pragma once

#include "recording/decode/event.h"

struct slice;

/* @seq as in struct extract_options. */
int slice__find(struct slice **result, const char *recording, uint64_t seq);
void slice__free(struct slice *slice);

/* The failure, borrowed. An error event or a finding shares the seq of its call. */
const struct event *slice__failure(const struct slice *slice);

/* Whether the failure depends on @call, which comes before it in another reading of the file. */
bool slice__keeps(const struct slice *slice, const struct event *call);
