/*
 * The one table of the core kernel's functions and tracepoints that verbtrace hooks or recognizes,
 * each with every name that it has had. A driver's own functions belong in that driver's file.
 */
#pragma once

#include <stdbool.h>

enum kernel_function_id {
	/* The file operations through which every call enters the RDMA modules. */
	KERNEL_UVERBS_IOCTL,
	KERNEL_UVERBS_WRITE,
	KERNEL_UVERBS_MMAP,
	KERNEL_UVERBS_OPEN,
	KERNEL_CM_WRITE,
	KERNEL_CM_OPEN,
	KERNEL_ENTRY_COUNT,

	/* Other hook points. */
	KERNEL_UVERBS_CLOSE = KERNEL_ENTRY_COUNT,
	KERNEL_CM_CLOSE,
	KERNEL_OPEN_PATH,
	KERNEL_NEW_DESCRIPTOR,
	KERNEL_LOOK_UP_PATH,
	KERNEL_DROP_PAGES,
	KERNEL_MAP,
	KERNEL_DEVICE_EVENT,
	KERNEL_QP_EVENT,
	KERNEL_CQ_EVENT,
	KERNEL_SRQ_EVENT,
	KERNEL_WQ_EVENT,
	KERNEL_QUERY_QP,

	/* Tracepoints. */
	KERNEL_TASK_FORK,
	KERNEL_TASK_EXIT,
	KERNEL_SIGNAL,
	KERNEL_MODULE_LOAD,
	KERNEL_LOG_LINE,
	KERNEL_CM_ATTACH,
	KERNEL_CM_EVENT,

	/* Never hooked, but recognized in an origin, a check or a module's imports. */
	KERNEL_DISPATCH,
	KERNEL_REGISTER_DEVICE,
	KERNEL_UNSUPPORTED, /* stands in for a command that the driver has no operation for */
	KERNEL_PIN_MEMORY,
	KERNEL_CHECK_TRANSITION,

	KERNEL_FUNCTION_COUNT,
};

struct kernel_function {
	const char *module; /* or "vmlinux"; for a hook point, where it is looked for */
	const char *names[4]; /* the usual one first; the list ends with NULL */
	const char *shows; /* what goes unrecorded if it cannot be hooked, in the plural */
};

extern const struct kernel_function kernel_functions[KERNEL_FUNCTION_COUNT];

/* Whether @name, which may be NULL, is one of the names of @id. */
bool kernel_function__is(enum kernel_function_id id, const char *name);

/* The entry that has @name among its names, or NULL. */
const struct kernel_function *kernel_function__named(const char *name);

/* Whether @name is an entry point, or only passes a call on from there to the verb's handler. */
bool kernel_function__dispatches(const char *name);

/* Whether the module @name, which may be NULL, is the verbs core. Code moves among its modules. */
bool kernel_module__is_core(const char *name);
