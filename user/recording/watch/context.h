/* The instruments that watch a program outside its verbs. The caller frees each with g_free(). */
#pragma once

#include "recording/capture/instrument.h"

/* Stores what kept a process that looked for devices from opening one. */
struct instrument *device_search__new(void);

/* Stores the pages of regions that a process replaced, or that a child of fork() lacked. */
struct instrument *region_watch__new(void);
