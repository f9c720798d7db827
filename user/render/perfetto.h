/* Writes events as a timeline in the JSON trace format that Perfetto and chrome://tracing open. */
#pragma once

#include <stdio.h>

#include "decode/event.h"

struct perfetto;

struct perfetto *perfetto__begin(FILE *out);

/* Events may come from several recordings, earliest first. */
void perfetto__add(struct perfetto *perfetto, const struct event *event);

/* Closes the document and frees @perfetto. */
void perfetto__end(struct perfetto *perfetto);
