/* SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause */
/* What the parts of verbtrace.ko share. */
#pragma once

#include <rdma/ib_verbs.h>

#include "inject_module.h"

/* One run of a wrapped operation. */
struct wrapped_call {
	enum inject_operation operation;
	struct ib_device *device;
	void *subject;
	bool claimed;
};

/* How many tasks run a wrapper or an allocator's stand-in, which the module must outlast. */
extern atomic_t tasks_inside;

/* The attached programs write their answers into @question. */
void fault__ask(struct inject_question *question);

/* Returns 0 to let the operation run, or the negative errno that replaces it. May sleep. */
int fault__before(struct wrapped_call *call);

/* The operation has succeeded. May sleep. */
void fault__after(struct wrapped_call *call);

/* The driver's own operations, or NULL once @device has them back. Needs rcu_read_lock(). */
const struct ib_device_ops *device__originals(const struct ib_device *device);

void wrappers__install(struct ib_device *device);
void wrappers__remove(struct ib_device *device, const struct ib_device_ops *originals);

/* After the last wrappers__remove(): returns when no task is inside a wrapper. */
void wrappers__drain(void);

/* in_task() for the code that a kprobe has stopped. On x86, a breakpoint counts as an NMI. */
static inline bool probed_in_task(void)
{
	unsigned int count = preempt_count() - (in_nmi() ? NMI_OFFSET + HARDIRQ_OFFSET : 0);

	return !(count & (NMI_MASK | HARDIRQ_MASK | SOFTIRQ_OFFSET));
}

/* INSIDE_DEVICE, whose opening starts each of the parts below. */
int inside__register(void);
void inside__unregister(void);

int allocators__probe(void);
void allocators__unprobe(void);

int frees__probe(void);
void frees__unprobe(void);

/* It does nothing where mlx5_core is not loaded. */
int mlx5__probe(void);
void mlx5__unprobe(void);

/* Before the start and after the stop, the other functions of the blocks do nothing. */
int blocks__start(void);
void blocks__stop(void);

/* The number of the site that the current stack makes, or 0 if there is no room. */
u32 blocks__site(const char *allocator, u32 opcode);

/* @key is what the allocator returned. These work in any context. */
void blocks__add(unsigned long key, size_t size, u32 site);
void blocks__remove(unsigned long key);

int blocks__describe_site(struct inside_site *description);

/* Puts up to @room blocks from @since on into @list. Returns how many. */
u32 blocks__list(struct inside_block *list, u32 room, u64 since);
u32 blocks__missed(void);
