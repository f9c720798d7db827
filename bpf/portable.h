/*
 * Lets one program load on every kernel from 5.10 on. The verifier knows the values in `lacks`, and
 * drops the branches that they rule out without looking at them.
 */
#pragma once

#include <linux/bpf.h>
#include <linux/ptrace.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "bpf_lacks.h"
#include "kernel_types.h"

#define USUAL_STACK_BYTES (16 << 10)

static const volatile struct bpf_lacks lacks SEC(BPF_LACKS_SECTION);

#define PROBE_READ(place)                                               \
	({                                                              \
		typeof((void)0, place) read_;                           \
		bpf_probe_read_kernel(&read_, sizeof(place), &(place)); \
		read_;                                                  \
	})

/*
 * Follow its pointers with BPF_CORE_READ(). Only what every call reads is worth TASK_READ(): for
 * each pointer that is loaded directly, newer verifiers search all of the kernel's types.
 */
static __always_inline struct task_struct___vt *current_task(void)
{
	return lacks.task_storage ? (void *)bpf_get_current_task() : bpf_get_current_task_btf();
}

/* A member of current_task(), or of a struct that TASK_READ() led to. */
#define TASK_READ(place) (lacks.task_storage ? PROBE_READ(place) : (place))

/* Without task storage, user space makes it a hash map by the task's address. */
#define TASK_MAP(name, value_type)                       \
	struct {                                         \
		__uint(type, BPF_MAP_TYPE_TASK_STORAGE); \
		__uint(map_flags, BPF_F_NO_PREALLOC);    \
		__type(key, int);                        \
		__type(value, value_type);               \
	} name SEC(".maps")

/* What the TASK_MAP @map holds for @task, or NULL. */
static __always_inline void *task_value(void *map, void *task)
{
	void *key;

	if (!lacks.task_storage)
		return bpf_task_storage_get(map, task, 0, 0);
	key = task;
	return bpf_map_lookup_elem(map, &key);
}

#define own_value(map) task_value(map, current_task())

/*
 * True only if the current task has no value in any TASK_MAP. It costs far less than a look-up, but
 * is as slow to verify as a TASK_READ().
 */
static __always_inline bool has_no_values(void)
{
	struct task_struct___vt *task = current_task();

	return !lacks.task_storage && bpf_core_field_exists(task->bpf_storage) &&
	       !task->bpf_storage;
}

/* No value of a TASK_MAP may be larger. */
static const __u64 blank_value[640] SEC(".rodata.blank") = {};

/* As task_value(), but a missing value is made, of zeros. NULL if there is no room. */
static __always_inline void *new_task_value(void *map, void *task)
{
	void *key;

	if (!lacks.task_storage)
		return bpf_task_storage_get(map, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	key = task;
	bpf_map_update_elem(map, &key, blank_value, BPF_NOEXIST);
	return bpf_map_lookup_elem(map, &key);
}

/* For the current task's exit. Task storage goes with the task by itself. */
static __always_inline void drop_own_value(void *map)
{
	if (lacks.task_storage)
		bpf_map_delete_elem(map, &(__u64){ bpf_get_current_task() });
}

/* The registers with which @task entered the kernel. They lie at the top of its kernel stack. */
static __always_inline const struct pt_regs *user_registers_of(struct task_struct___vt *task)
{
	__u64 stack, size = USUAL_STACK_BYTES;

	if (!lacks.task_pt_regs)
		return (void *)bpf_task_pt_regs((void *)task);
	stack = (__u64)BPF_CORE_READ(task, stack);
	if (bpf_core_field_exists(task->stack_vm_area)) {
		struct vm_struct___vt *area = BPF_CORE_READ(task, stack_vm_area);
		__u64 pages = BPF_CORE_READ(area, nr_pages);

		/* The area ends with a guard page. */
		size = BPF_CORE_READ(area, size) / (pages + 1) * pages;
	}
	return (void *)(stack + size - bpf_core_type_size(struct pt_regs___vt));
}

static __always_inline const struct pt_regs *user_registers(void)
{
	return user_registers_of(current_task());
}

/* One of user_registers(), as in USER_REGISTER(PT_REGS_SP(user)). */
#define USER_REGISTER(place) (lacks.task_pt_regs ? PROBE_READ(place) : (place))
