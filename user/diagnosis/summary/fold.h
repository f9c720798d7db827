/* Which failures count as the same. */
#pragma once

#include "recording/decode/event.h"

/*
 * A text that is equal for failures which fold into one. Unless it is @detailed, their arguments
 * and circumstances do not count. The caller frees it.
 */
char *failure__key(const struct event *event, bool detailed);
