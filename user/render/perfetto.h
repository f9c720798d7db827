/* Writes events as a timeline in the JSON trace format that Perfetto and chrome://tracing open. */
#pragma once

#include <stdio.h>

#include "recording/decode/event.h"

struct perfetto;

/* @hosts has the struct host of each recording; their wall clocks place them on the timeline. */
struct perfetto *perfetto__begin(FILE *out, const GPtrArray *hosts);

/* Events may come in any order. */
void perfetto__add(struct perfetto *perfetto, const struct event *event);

/* Closes the document and frees @perfetto. */
void perfetto__end(struct perfetto *perfetto);
