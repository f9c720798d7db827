// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * Watches and fails the allocations of a task that is inside a verb. A kprobe on each allocator
 * sends such a task to a stand-in, which either fails or calls the allocator and notes the result.
 * What an allocator allocates for itself is left alone.
 */
#include <linux/kprobes.h>
#include <linux/slab.h>

#include "verbtrace.h"

/* Every allocator takes integers and pointers, all in registers, so one type can call them all. */
#define WORDS                                                                                     \
	unsigned long a1, unsigned long a2, unsigned long a3, unsigned long a4, unsigned long a5, \
		unsigned long a6
typedef unsigned long allocator_fn(WORDS);

enum allocator_kind {
	BYTES, /* its size is in bytes */
	OBJECT, /* its size is that of a struct kmem_cache */
	PAGES, /* its size is an order */
	UNTRACKED, /* it returns 0 when it fails, and its frees are not seen */
	INDEX, /* it adds an entry to a table, and returns -ENOMEM when it fails */
	BYSTANDER, /* it never fails: its allocations are the program's, and not the verb's */
};

/* Some options give some slab functions a further parameter after the size. */
#define BUCKET IS_ENABLED(CONFIG_SLAB_BUCKETS)
#define TOKEN IS_ENABLED(CONFIG_KMALLOC_PARTITION_CACHES)
#ifdef kvmalloc_node_align
#define ALIGNMENT 1
#else
#define ALIGNMENT 0
#endif

/*
 * X(function, kind, which argument is the size, which holds the GFP flags), counted from 1. A
 * kernel has only some of these, and its other allocators lead to one of them.
 *
 * An ID allocator needs memory only when its tree must grow, and retries by itself. It is failed
 * as a whole, which reaches its caller's error path and keeps the count the same in each run.
 */
/* clang-format off */
#define ALLOCATORS(X) \
	X(__kmalloc, BYTES, 1, 2) \
	X(__kmalloc_noprof, BYTES, 1, 2 + TOKEN) \
	X(__kmalloc_node, BYTES, 1, 2) \
	X(__kmalloc_node_noprof, BYTES, 1, 2 + BUCKET + TOKEN) \
	X(__kmalloc_track_caller, BYTES, 1, 2) \
	X(__kmalloc_node_track_caller, BYTES, 1, 2) \
	X(__kmalloc_node_track_caller_noprof, BYTES, 1, 2 + BUCKET + TOKEN) \
	X(kmem_cache_alloc_trace, BYTES, 3, 2) \
	X(kmalloc_trace, BYTES, 3, 2) \
	X(kmalloc_trace_noprof, BYTES, 3, 2) \
	X(__kmalloc_cache_noprof, BYTES, 3, 2) \
	X(kmem_cache_alloc_node_trace, BYTES, 4, 2) \
	X(kmalloc_node_trace, BYTES, 4, 2) \
	X(kmalloc_node_trace_noprof, BYTES, 4, 2) \
	X(__kmalloc_cache_node_noprof, BYTES, 4, 2) \
	X(kmalloc_order_trace, BYTES, 1, 2) \
	X(kmalloc_large, BYTES, 1, 2) \
	X(__kmalloc_large_noprof, BYTES, 1, 2) \
	X(kmalloc_large_node, BYTES, 1, 2) \
	X(__kmalloc_large_node_noprof, BYTES, 1, 2) \
	X(krealloc_node_align_noprof, BYTES, 2, 4 + TOKEN) \
	X(kvmalloc_node, BYTES, 1, 2) \
	X(kvmalloc_node_noprof, BYTES, 1, 2) \
	X(__kvmalloc_node_noprof, BYTES, 1, 2 + BUCKET + TOKEN + ALIGNMENT) \
	X(kmem_cache_alloc, OBJECT, 1, 2) \
	X(kmem_cache_alloc_noprof, OBJECT, 1, 2) \
	X(kmem_cache_alloc_node, OBJECT, 1, 2) \
	X(kmem_cache_alloc_node_noprof, OBJECT, 1, 2) \
	X(kmem_cache_alloc_lru, OBJECT, 1, 3) \
	X(kmem_cache_alloc_lru_noprof, OBJECT, 1, 3) \
	X(kmem_cache_alloc_bulk, UNTRACKED, 0, 2) \
	X(kmem_cache_alloc_bulk_noprof, UNTRACKED, 0, 2) \
	X(vmalloc, BYTES, 1, 0) \
	X(vmalloc_noprof, BYTES, 1, 0) \
	X(vzalloc, BYTES, 1, 0) \
	X(vzalloc_noprof, BYTES, 1, 0) \
	X(vmalloc_user, BYTES, 1, 0) \
	X(vmalloc_user_noprof, BYTES, 1, 0) \
	X(vmalloc_node, BYTES, 1, 0) \
	X(vmalloc_node_noprof, BYTES, 1, 0) \
	X(vzalloc_node, BYTES, 1, 0) \
	X(vzalloc_node_noprof, BYTES, 1, 0) \
	X(__vmalloc, BYTES, 1, 2) \
	X(__vmalloc_noprof, BYTES, 1, 2) \
	X(vmap, UNTRACKED, 0, 0) \
	X(ioremap, UNTRACKED, 0, 0) \
	X(ioremap_prot, UNTRACKED, 0, 0) \
	X(ioremap_wc, UNTRACKED, 0, 0) \
	X(__alloc_percpu, BYTES, 1, 0) \
	X(__alloc_percpu_gfp, BYTES, 1, 3) \
	X(pcpu_alloc_noprof, BYTES, 1, 4) \
	X(__alloc_pages_nodemask, PAGES, 2, 1) \
	X(__alloc_pages, PAGES, 2, 1) \
	X(__alloc_pages_noprof, PAGES, 2, 1) \
	X(alloc_pages_noprof, PAGES, 2, 1) \
	X(alloc_pages_node_noprof, PAGES, 3, 2) \
	X(folio_alloc_noprof, PAGES, 2, 1) \
	X(dma_alloc_attrs, BYTES, 2, 4) \
	X(dma_pool_alloc, BYTES, 0, 2) \
	X(__xa_alloc, INDEX, 0, 5) \
	X(__xa_alloc_cyclic, INDEX, 0, 6) \
	X(__xa_insert, INDEX, 0, 4) \
	X(ida_alloc_range, INDEX, 0, 4) \
	X(idr_alloc_u32, INDEX, 0, 5) \
	X(radix_tree_insert, INDEX, 0, 0) \
	X(handle_mm_fault, BYSTANDER, 0, 0)
/* clang-format on */

struct allocator {
	const char *name;
	allocator_fn *function; /* NULL if this kernel lacks it */
	allocator_fn *stand_in;
	enum allocator_kind kind;
	u8 size, flags;
	struct kprobe probe;
};

static size_t size_of(const struct allocator *allocator, unsigned long argument)
{
	if (allocator->kind == OBJECT)
		return kmem_cache_size((struct kmem_cache *)argument);
	return allocator->kind == PAGES ? PAGE_SIZE << (unsigned int)argument : argument;
}

static bool must_fail(u32 site)
{
	struct inject_question question = { .stage = STAGE_ALLOCATION, .site = site };

	fault__ask(&question);
	return question.err;
}

static unsigned long allocate(const struct allocator *allocator, WORDS)
{
	const unsigned long arguments[] = { 0, a1, a2, a3, a4, a5, a6 };
	bool is_tracked = allocator->kind <= PAGES;
	size_t size = size_of(allocator, arguments[allocator->size]);
	/* A request for no bytes takes no memory, and cannot fail. */
	bool counts = allocator->kind != BYSTANDER && (size || !allocator->size);
	u32 site = counts ? blocks__site(allocator->name, 0) : 0;
	struct inject_question done = { .stage = STAGE_ALLOCATED };
	unsigned long result;

	if (counts && !(arguments[allocator->flags] & __GFP_NOFAIL) && must_fail(site))
		result = allocator->kind == INDEX ? -ENOMEM : 0;
	else
		result = allocator->function(a1, a2, a3, a4, a5, a6);
	if (is_tracked && site && result)
		blocks__add(result, size, site);
	fault__ask(&done);
	atomic_dec(&tasks_inside);
	return result;
}

/* The module loader leaves a weak symbol NULL if the kernel does not export it. */
#define X(name, kind, size, flags)                                                        \
	extern allocator_fn real_##name __asm__(#name) __weak;                            \
	static allocator_fn stand_in_##name;                                              \
	static struct allocator allocator_##name = { #name, real_##name, stand_in_##name, \
						     kind,  size,	 flags };         \
	static unsigned long stand_in_##name(WORDS)                                       \
	{                                                                                 \
		return allocate(&allocator_##name, a1, a2, a3, a4, a5, a6);               \
	}
ALLOCATORS(X)
#undef X

static struct allocator *const allocators[] = {
#define X(name, ...) &allocator_##name,
	ALLOCATORS(X)
#undef X
};

/* A stand-in's own call comes here too, and is not claimed a second time. */
static int divert(struct kprobe *probe, struct pt_regs *registers)
{
	struct inject_question question = { .stage = STAGE_ALLOCATOR };

	if (!probed_in_task() || (current->flags & PF_KTHREAD))
		return 0;
	fault__ask(&question);
	if (!question.claimed)
		return 0;
	atomic_inc(&tasks_inside);
	instruction_pointer_set(
		registers, (unsigned long)container_of(probe, struct allocator, probe)->stand_in);
	return 1;
}

/* A kprobe with a post handler is never optimized into a jump, which could not be diverted. */
static void do_nothing(struct kprobe *probe, struct pt_regs *registers, unsigned long flags)
{
}

static struct kprobe *probes[ARRAY_SIZE(allocators)];
static int probe_count;

int allocators__probe(void)
{
	size_t i;

	probe_count = 0;
	for (i = 0; i < ARRAY_SIZE(allocators); i++) {
		struct allocator *allocator = allocators[i];

		allocator->probe = (struct kprobe){ .addr = (void *)allocator->function,
						    .pre_handler = divert,
						    .post_handler = do_nothing };
		if (allocator->function)
			probes[probe_count++] = &allocator->probe;
	}
	return register_kprobes(probes, probe_count);
}

void allocators__unprobe(void)
{
	unregister_kprobes(probes, probe_count);
}
