/* The threads that have made calls, and the facts about their processes that a call depends on. */
#pragma once

#include "model/process.h"
#include "recording/stacks/mappings.h"
#include "records.h"

struct thread_group;

struct thread {
	uint32_t pid; /* in the recording */
	uint32_t tid;
	bool visible; /* the ids are the recorder's own namespace's, so /proc knows them */
	struct thread_group *group;
	const struct process *facts;
	uint64_t exec_id;

	/* What arrived ahead of the thread's next call, which takes it. */
	json_t *call_site;
	json_t *memory;
	const char *cm_device;
};

struct processes;

struct processes *processes__new(struct mappings *mappings);
void processes__free(struct processes *processes);

/* Adds a thread or changes its facts. Sets *@executed if it now runs another program. */
struct thread *processes__update(struct processes *processes, const struct ring_thread *record,
				 bool *executed);

/* NULL if the thread is unknown. */
struct thread *processes__find(struct processes *processes, uint32_t kernel_tid);

/* Forgets a thread. Returns its process's pid in the recording if that has ended, else 0. */
uint32_t processes__remove(struct processes *processes, const struct ring_thread_exit *record);

/* What /proc says of a process that has made no call yet, as a new reference, or NULL. */
json_t *running_process__facts(pid_t pid);

/* Reads the RDMA cgroup's usage again, which changes with each object. */
void thread__refresh_cgroup(struct thread *thread);

/* The facts to store before a call of @thread, as a new reference, or NULL if they are stored. */
json_t *thread__new_facts(struct thread *thread);
