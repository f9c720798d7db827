/* What is known of a function of the running kernel: its names, its source and its result's type.
 */
#pragma once

#include "locate/binary/types.h"
#include "model/call_tree.h"

enum result_type {
	RETURNS_UNKNOWN,
	RETURNS_NOTHING,
	RETURNS_TYPE,
	RETURNS_TYPE_OR_NOTHING, /* in a clone, the compiler drops a result that no caller uses */
};

struct traced_function {
	struct call_node node; /* its names and its source */
	uint64_t address; /* in the running kernel */
	bool is_entry; /* system calls enter the RDMA modules by it */
	enum result_type returns;
	struct type type;
};

/* The function at @address, or NULL if there is no symbol. The caller g_free()s it. */
struct traced_function *traced_function__new(uint64_t address, const char *debug_dir);

/* What @value in the result's register means. @err is the errno of the call that it ran in. */
struct function_result traced_function__result(const struct traced_function *function,
					       uint64_t value, int err);
