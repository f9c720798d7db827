/* The place in a program from which a call was made. */
#pragma once

#include "recording/decode/event.h"

/*
 * A number that the creations from one place in one process share, or 0. Only the first of them
 * has the note "call_site".
 */
uint64_t call__site(const struct event *call);

/* The same text for the same @frames, as that note has them, in any process. The caller frees it.
 */
char *call_site__key(const json_t *frames);
