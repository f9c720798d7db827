/* verbtrace-vm --like: makes the guest's device resemble the one of a recording. */
#pragma once

#include "vm/options.h"

/*
 * Sets the device, its MTU, its limits and the firmware's refusals in @options, and says what was
 * taken. The recording may be a stranger's: only numbers and names of our own are taken from it.
 */
int like__read(struct vm_options *options, const char *path);
