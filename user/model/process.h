/* The facts about a process that its calls depend on, as they were at one moment. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* A number that is not known is -1, and a string NULL. */
struct process {
	int64_t pid, ppid;
	const char *comm;
	const char *exe;
	int64_t uid, euid, gid;
	int64_t capabilities; /* the effective ones, a bit each */
	int64_t memlock; /* in bytes; also -1 if it is unlimited */
	struct {
		int64_t net, pid, user, mnt;
	} namespaces;
	const char *cgroup;
	json_t *rdma_cgroup; /* from host__rdma_cgroup() */

	json_t *json; /* all that was read, with later versions' keys; it owns the members above */
};

/* Stands in for a process of which nothing is known. Its @json is NULL. */
extern const struct process unknown_process;

/* The result is counted, and holds a reference to @json. */
const struct process *process__read(json_t *json);

/* These take NULL as the unknown process. */
const struct process *process__ref(const struct process *process);
void process__unref(const struct process *process);

/* New JSON, made from the members and not from @json. */
json_t *process__write(const struct process *process);

/* Whether it is in a user namespace, whose capabilities RDMA ignores. */
bool process__in_user_namespace(const struct process *process);

/* Whether it is known to lack this CAP_* as the RDMA core sees it. */
bool process__lacks(const struct process *process, unsigned capability);

/* The RDMA cgroup's limit of "hca_handle" or "hca_object" on @device, which may be NULL, or -1. */
int64_t process__cgroup_limit(const struct process *process, const char *device,
			      const char *resource);
