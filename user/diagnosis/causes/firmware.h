/* The cause of a call that a card's firmware refused. */
#pragma once

#include "recording/decode/event.h"

/*
 * Says in @cause that the firmware refused @call, and keeps of it only what a replay proved. With
 * @played_back, replays ran on a model that knows only the recorded requests to be refused.
 */
void cause__blame_firmware(struct cause *cause, const struct event *call, bool played_back);
