/* The threads that have made calls, and the facts about their processes that a call depends on. */
#include "recording/capture/processes.h"

#include <fcntl.h>
#include <unistd.h>

#include "recording/host/host.h"
#include "util/json.h"
#include "util/process.h"
#include "util/quick_table.h"
#include "util/sysfs.h"

#define FILEID_KERNFS 0xfe

/* Reference counted, because its last two threads may be seen to exit in either order. */
struct thread_group {
	uint32_t pid;
	const struct process *stored_facts;
};

struct processes {
	struct mappings *mappings;
	struct quick_table threads; /* these two by the kernel's ids */
	GHashTable *processes;
};

/* A cgroup's id is its file handle, so this works after the process has left it or exited. */
static char *cgroup_path_under(const char *mount, uint64_t id)
{
	g_autofree struct file_handle *handle = g_malloc(sizeof(*handle) + sizeof(id));
	int root = open(mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	g_autofree char *link = NULL;
	g_autofree char *path = NULL;
	int fd;

	if (root < 0)
		return NULL;
	*handle = (struct file_handle){ .handle_bytes = sizeof(id), .handle_type = FILEID_KERNFS };
	memcpy(handle->f_handle, &id, sizeof(id));
	fd = faccessat(root, "cgroup.controllers", F_OK, 0) ?
		     -1 :
		     open_by_handle_at(root, handle, O_PATH | O_CLOEXEC);
	close(root);
	if (fd < 0)
		return NULL;
	link = g_strdup_printf("/proc/self/fd/%d", fd);
	path = g_file_read_link(link, NULL);
	close(fd);
	if (!path || !g_str_has_prefix(path, mount))
		return NULL;
	return g_strdup(path[strlen(mount)] ? path + strlen(mount) : "/");
}

/* Gives @thread these @facts, with the RDMA cgroup's usage as it is now. */
static void set_facts(struct thread *thread, struct process facts)
{
	json_auto_t *usage = host__rdma_cgroup(facts.cgroup, (pid_t)facts.pid);
	json_auto_t *json = NULL;

	facts.rdma_cgroup = usage;
	json = process__write(&facts);
	process__unref(thread->facts);
	thread->facts = process__read(json);
}

static void describe(struct processes *processes, const struct ring_thread *record,
		     struct thread *thread)
{
	g_autofree char *comm = g_strndup(record->comm, sizeof(record->comm));
	g_autofree char *cgroup =
		cgroup_path_under("/sys/fs/cgroup", record->cgroup_id) ?:
			cgroup_path_under("/sys/fs/cgroup/unified", record->cgroup_id);
	const struct mapped_file *program =
		record->pid ? mappings__find(processes->mappings, thread->pid, record->code_address,
					     record->header.time) :
			      NULL;

	set_facts(thread, (struct process){
				  .pid = thread->pid,
				  .ppid = record->ppid,
				  .comm = comm,
				  .exe = program ? program->path : NULL,
				  .uid = record->uid,
				  .euid = record->euid,
				  .gid = record->gid,
				  .capabilities = (int64_t)record->capabilities,
				  .memlock = MAX((int64_t)record->memlock, -1),
				  .namespaces = { record->net_namespace, record->pid_namespace,
						  record->user_namespace, record->mnt_namespace },
				  .cgroup = cgroup,
			  });
}

static void clear_process(void *data)
{
	process__unref(((struct thread_group *)data)->stored_facts);
}

static void release_process(void *process)
{
	g_rc_box_release_full(process, clear_process);
}

static void free_thread(void *data)
{
	struct thread *thread = data;

	release_process(thread->group);
	process__unref(thread->facts);
	json_decref(thread->call_site);
	json_decref(thread->memory);
	g_free(thread);
}

struct thread *processes__update(struct processes *processes, const struct ring_thread *record,
				 bool *executed)
{
	void *key = GUINT_TO_POINTER(record->kernel_pid);
	struct thread_group *process = g_hash_table_lookup(processes->processes, key);
	struct thread *thread = processes__find(processes, record->header.tid);

	if (!process) {
		process = g_rc_box_new0(struct thread_group);
		process->pid = record->pid ?: record->kernel_pid;
		g_hash_table_insert(processes->processes, key, process);
	}
	*executed = thread && thread->exec_id != record->exec_id;
	if (!thread || thread->group != process) {
		thread = g_new0(struct thread, 1);
		thread->group = g_rc_box_acquire(process);
		quick_table__put(&processes->threads, record->header.tid, thread);
	}
	thread->pid = process->pid;
	thread->tid = record->tid ?: record->header.tid;
	thread->visible = record->pid;
	thread->exec_id = record->exec_id;
	describe(processes, record, thread);
	return thread;
}

struct thread *processes__find(struct processes *processes, uint32_t kernel_tid)
{
	return quick_table__get(&processes->threads, kernel_tid);
}

uint32_t processes__remove(struct processes *processes, const struct ring_thread_exit *record)
{
	void *key = GUINT_TO_POINTER(record->kernel_pid);
	struct thread_group *process = g_hash_table_lookup(processes->processes, key);
	uint32_t pid = process && record->last ? process->pid : 0;

	quick_table__remove(&processes->threads, record->header.tid);
	if (pid)
		g_hash_table_remove(processes->processes, key);
	return pid;
}

json_t *running_process__facts(pid_t pid)
{
	g_autofree char *directory = process__path(pid, "");
	g_autofree char *comm = directory ? sysfs__read("%scomm", directory) : NULL;
	g_autofree char *cgroups = comm ? sysfs__read("%scgroup", directory) : NULL;
	/* The line of the version 2 hierarchy comes last. */
	const char *unified = cgroups ? strstr(cgroups, "0::/") : NULL;

	return comm ? json_pack("{si so so*}", "pid", pid, "comm", json__string(comm), "cgroup",
				json__string(unified ? unified + strlen("0::") : NULL)) :
		      NULL;
}

void thread__refresh_cgroup(struct thread *thread)
{
	set_facts(thread, *thread->facts);
}

/* Threads of one process can differ: a raw setuid() or a setns() changes only the caller. */
json_t *thread__new_facts(struct thread *thread)
{
	const struct process **stored = &thread->group->stored_facts;

	if (*stored == thread->facts)
		return NULL;
	if (*stored && json_equal((*stored)->json, thread->facts->json)) {
		process__unref(thread->facts);
		thread->facts = process__ref(*stored);
		return NULL;
	}
	process__unref(*stored);
	*stored = process__ref(thread->facts);
	return json_incref(thread->facts->json);
}

struct processes *processes__new(struct mappings *mappings)
{
	struct processes *processes = g_new0(struct processes, 1);

	processes->mappings = mappings;
	processes->threads = quick_table__make(free_thread);
	processes->processes = g_hash_table_new_full(NULL, NULL, NULL, release_process);
	return processes;
}

void processes__free(struct processes *processes)
{
	quick_table__free(&processes->threads);
	g_hash_table_unref(processes->processes);
	g_free(processes);
}
