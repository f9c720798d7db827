/* The functions through which the kernel's own RDMA users, its consumers, issue verbs and CM steps.
 */
#pragma once

#include <consumer_records.h>
#include <stdint.h>

#include "model/kernel_function.h"

struct consumer_function {
	struct kernel_function function;
	const char *verb;
};

/* By enum consumer_entry. That for CONSUMER_CM_EVENT is a tracepoint. */
extern const struct consumer_function consumer_functions[CONSUMER_ENTRY_COUNT];

/* The first entry for the verb with this name, or CONSUMER_ENTRY_COUNT. */
enum consumer_entry consumer_entry__of_verb(const char *verb);
