/* What rdmatest and `verbtrace replay` share: how a run is shown, and its exit status. */
#pragma once

#include "experiment/replay.h"

/* clang-format off */
#define RUN_OPTIONS(allow_remote_key) \
	{ 'd', "device", "DEV", "use this device instead of the scenario's own" }, \
	{ allow_remote_key, "allow-remote", NULL, "let it connect and send to other hosts" }
/* clang-format on */

/*
 * Prints the latest run of @replay. Returns 0 if every outcome is the written one, 1 if not, and
 * EXIT_TROUBLE, after a message, if this host could not run it.
 */
int outcomes__conclude(const struct scenario *scenario, const struct replay *replay, bool brief);
