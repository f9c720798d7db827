/* The run directory: a temporary one that holds all that QEMU and the guest need for one run. */
#pragma once

#include "vm/options.h"

/* Fetches what is missing and fills a new directory. run__remove() is due unless it is NULL. */
int run__prepare(const struct vm_options *options, const char *share, char **directory);
void run__remove(const char *directory);

/* Builds a module that the guest asked for, and answers with its path on @control. */
void run__answer_request(const struct vm_options *options, int control);
