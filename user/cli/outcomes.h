/* What rdmatest and `verbtrace replay` share: how a run is shown, and its exit status. */
#pragma once

#include "reproduction/experiment/replay.h"

/* clang-format off */
#define RUN_OPTIONS(run) \
	{ 'd', "device", "DEV", "use this device instead of the scenario's own", .text = &(run).device }, \
	{ 0, "allow-remote", NULL, "let it connect and send to other hosts", .flag = &(run).allow_remote }
/* clang-format on */

/*
 * 0 if each outcome of the latest run is the written one, 1 if not, EXIT_TROUBLE for an unmet need.
 */
int outcomes__status(const struct replay *replay);

/* Prints the latest run, with a message if it ended early, and returns outcomes__status(). */
int outcomes__conclude(const struct replay *replay, bool brief);
