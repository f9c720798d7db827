/* The instrument of --mark: it stores a "mark" event wherever the command starts a section. */
#pragma once

#include "recording/capture/instrument.h"

/* It serves one run, and lasts until the process ends. Fails if @pattern is no regex. */
int marker__new(struct instrument **result, const char *pattern);
