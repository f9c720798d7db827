/* Turns a call's ring record into a raw call, and withholds the bytes that must not be stored. */
#pragma once

#include <stdbool.h>

#include "records.h"
#include "verbs/wire.h"

/*
 * Sets the route, command, errno, duration, file and parts of @call from the @size bytes of
 * @record. The parts are put in @parts and point into @record. Returns the verb, or NULL.
 *
 * Only sizes remain of unknown commands, of the driver's own data, and of what a buffer held
 * before the kernel wrote to it.
 */
const struct verb *parts__unpack(const struct ring_call *record, size_t size, struct raw_call *call,
				 struct raw_part parts[static RAW_MAX_PARTS], enum form *form);
