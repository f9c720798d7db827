/*
 * Finds the functions to probe in libibverbs, librdmacm and the providers. Many have no symbol and
 * are reached through pointers, so this process opens each device and reads those pointers.
 */
#pragma once

#include <glib.h>

#include "completion_records.h"
#include "recording/probes/qp_tracker.h"

/* What the probes on a function do. */
enum site_role {
	SITE_CONTROL, /* report its refusals */
	SITE_STATUS_STR,
	SITE_ERROR_ENTRY, /* inside a poll, where only an error completion leads */
	SITE_POST_SEND,
	SITE_POST_RECV,
	SITE_BUILD,
	SITE_SET_SGE,
	SITE_POLL,
	SITE_POLL_EX,
};

struct library_function {
	const char *name; /* as a program calls it */
	const char *verb; /* under which its refusals are recorded, or NULL */
	enum site_role role;
	struct library_probe probe;
	const char *attr_type; /* what probe.attr points to: "struct ibv_qp_attr" */
	const char *parameters[PROBE_ARGUMENTS]; /* the verb's fields that are passed by value */
};

struct library_site {
	const struct library_function *function;
	const char *path; /* interned */
	uint64_t offset; /* in the file */
	int64_t errno_slot;
	uint32_t entry_register;
};

struct site_choice {
	bool status_str;
	bool refusals; /* of every library and of posts; a hardware provider's are always seen */
	bool data_path;
};

/* An array of struct library_site, one for each distinct place. The caller frees it. */
GArray *library_sites__find(const struct site_choice *choice, const struct qp_tracker *tracker);

/* A new array of the verbs under which refusals inside the libraries are recorded. */
GPtrArray *library_sites__verbs(void);
