/* The cause of a call that a card's firmware refused. */
#pragma once

#include "recording/decode/event.h"

/* If the firmware refused @call, says so in @cause, and keeps of that only what a replay proved. */
void cause__blame_firmware(struct cause *cause, const struct event *call);
