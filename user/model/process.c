/* The only code that knows a process's keys in JSON. */
#include "model/process.h"

#include <inttypes.h>

#include "util/json.h"

#define INITIAL_USER_NAMESPACE 0xeffffffd

const struct process unknown_process = {
	.pid = -1,
	.ppid = -1,
	.uid = -1,
	.euid = -1,
	.gid = -1,
	.capabilities = -1,
	.memlock = -1,
	.namespaces = { -1, -1, -1, -1 },
};

const struct process *process__read(json_t *json)
{
	const char *capabilities = json__text(json, "caps_effective", NULL);
	struct process process = {
		.pid = json__number(json, "pid", -1),
		.ppid = json__number(json, "ppid", -1),
		.comm = json__text(json, "comm", NULL),
		.exe = json__text(json, "exe", NULL),
		.uid = json__number(json, "uid", -1),
		.euid = json__number(json, "euid", -1),
		.gid = json__number(json, "gid", -1),
		.capabilities =
			capabilities ? (int64_t)g_ascii_strtoull(capabilities, NULL, 16) : -1,
		.memlock = json__number(json, "memlock", -1),
		.namespaces = { json__number(json, "namespaces.net", -1),
				json__number(json, "namespaces.pid", -1),
				json__number(json, "namespaces.user", -1),
				json__number(json, "namespaces.mnt", -1) },
		.cgroup = json__text(json, "cgroup", NULL),
		.rdma_cgroup = json__at(json, "rdma_cgroup"),
		.json = json_incref(json),
	};

	return g_rc_box_dup(sizeof(process), &process);
}

json_t *process__write(const struct process *process)
{
	return json_pack("{sI sI so* so* sI sI sI so sI s{sI sI sI sI} so* sb sO*}", "pid",
			 process->pid, "ppid", process->ppid, "comm", json__string(process->comm),
			 "exe", json__string(process->exe), "uid", process->uid, "euid",
			 process->euid, "gid", process->gid, "caps_effective",
			 json__format("0x%" PRIx64, (uint64_t)process->capabilities), "memlock",
			 process->memlock, "namespaces", "net", process->namespaces.net, "pid",
			 process->namespaces.pid, "user", process->namespaces.user, "mnt",
			 process->namespaces.mnt, "cgroup", json__string(process->cgroup), "exited",
			 false, "rdma_cgroup", process->rdma_cgroup);
}

const struct process *process__ref(const struct process *process)
{
	return process && process->json ? g_rc_box_acquire((void *)process) : &unknown_process;
}

static void clear(void *process)
{
	json_decref(((struct process *)process)->json);
}

void process__unref(const struct process *process)
{
	if (process && process->json)
		g_rc_box_release_full((void *)process, clear);
}

bool process__in_user_namespace(const struct process *process)
{
	return process->namespaces.user >= 0 && process->namespaces.user != INITIAL_USER_NAMESPACE;
}

bool process__lacks(const struct process *process, unsigned capability)
{
	return process__in_user_namespace(process) ||
	       !((uint64_t)process->capabilities >> capability & 1);
}

int64_t process__cgroup_limit(const struct process *process, const char *device,
			      const char *resource)
{
	const json_t *limits = json__at(process->rdma_cgroup, "max");

	return json__number(device ? json_object_get(limits, device) : NULL, resource, -1);
}
