// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/* Remembers the stacks that allocated inside verbs, and the blocks that are not yet freed. */
#include <linux/hashtable.h>
#include <linux/jhash.h>
#include <linux/stacktrace.h>
#include <linux/vmalloc.h>

#include "verbtrace.h"

#define MAX_FRAMES 40

struct stack {
	const char *allocator; /* NULL for a firmware command */
	u32 opcode;
	u32 depth;
	unsigned long frames[MAX_FRAMES];
};

struct site {
	struct hlist_node node;
	struct stack stack;
};

struct block {
	struct hlist_node node; /* in live_blocks, or in the spare list with a site of 0 */
	unsigned long key;
	struct inside_block facts;
};

/* All of it is set aside at the start, since the probes must not allocate. */
struct store {
	u32 site_count, block_count, missed;
	struct hlist_head spare;
	DECLARE_HASHTABLE(known_sites, 10);
	struct site sites[INSIDE_MAX_SITES];
	struct block blocks[INSIDE_MAX_BLOCKS];
};

static DEFINE_RAW_SPINLOCK(lock);
static struct store *store;

/* Outside the store, so that every free of the system can look at its bucket without the lock. */
static DEFINE_HASHTABLE(live_blocks, 12);

int blocks__start(void)
{
	struct store *fresh = vzalloc(sizeof(*fresh));

	raw_spin_lock_irq(&lock);
	store = fresh;
	raw_spin_unlock_irq(&lock);
	return fresh ? 0 : -ENOMEM;
}

void blocks__stop(void)
{
	struct store *old = store;

	raw_spin_lock_irq(&lock);
	store = NULL;
	hash_init(live_blocks);
	raw_spin_unlock_irq(&lock);
	vfree(old);
}

static u32 intern(const struct stack *stack)
{
	u32 hash = jhash(stack, sizeof(*stack), 0);
	struct site *site;

	hash_for_each_possible(store->known_sites, site, node, hash)
		if (!memcmp(&site->stack, stack, sizeof(*stack)))
			return site - store->sites + 1;
	if (store->site_count == INSIDE_MAX_SITES) {
		store->missed++;
		return 0;
	}
	site = &store->sites[store->site_count++];
	site->stack = *stack;
	hash_add(store->known_sites, &site->node, hash);
	return store->site_count;
}

u32 blocks__site(const char *allocator, u32 opcode)
{
	struct stack stack = { allocator, opcode };
	unsigned long flags;
	u32 number;

	stack.depth = stack_trace_save(stack.frames, MAX_FRAMES, 0);
	raw_spin_lock_irqsave(&lock, flags);
	number = store ? intern(&stack) : 0;
	raw_spin_unlock_irqrestore(&lock, flags);
	return number;
}

static void forget(unsigned long key)
{
	struct block *block;

	hash_for_each_possible(live_blocks, block, node, key) {
		if (block->key == key) {
			hash_del(&block->node);
			block->facts.site = 0;
			hlist_add_head(&block->node, &store->spare);
			return;
		}
	}
}

static void remember(unsigned long key, struct inside_block facts)
{
	struct block *block = hlist_entry_safe(store->spare.first, struct block, node);

	if (block) {
		hlist_del(&block->node);
	} else if (store->block_count < INSIDE_MAX_BLOCKS) {
		block = &store->blocks[store->block_count++];
	} else {
		store->missed++;
		return;
	}
	block->key = key;
	block->facts = facts;
	hash_add(live_blocks, &block->node, key);
}

void blocks__add(unsigned long key, size_t size, u32 site)
{
	struct inside_block facts = { ktime_get_mono_fast_ns(), size, site };
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	if (store) {
		/* An earlier block at this address was reallocated in place, or freed unseen. */
		forget(key);
		remember(key, facts);
	}
	raw_spin_unlock_irqrestore(&lock, flags);
}

void blocks__remove(unsigned long key)
{
	unsigned long flags;

	if (hlist_empty(&live_blocks[hash_min(key, HASH_BITS(live_blocks))]))
		return;
	raw_spin_lock_irqsave(&lock, flags);
	forget(key);
	raw_spin_unlock_irqrestore(&lock, flags);
}

/* A site never changes, and the store outlasts every ioctl. */
int blocks__describe_site(struct inside_site *description)
{
	const struct stack *stack;
	size_t used = 0;
	u32 count, i;

	raw_spin_lock_irq(&lock);
	count = store->site_count;
	raw_spin_unlock_irq(&lock);
	if (!description->number || description->number > count)
		return -ENOENT;
	stack = &store->sites[description->number - 1].stack;
	description->opcode = stack->opcode;
	strscpy(description->allocator, stack->allocator ?: "", sizeof(description->allocator));
	for (i = 0; i < stack->depth; i++) {
		char *line = description->frames + used;
		size_t length = scnprintf(line, sizeof(description->frames) - used, "%pB\n",
					  (void *)stack->frames[i]);

		/* Code without a symbol would show as its address. */
		if (within_module(stack->frames[i], THIS_MODULE) || !strncmp(line, "0x", 2))
			memset(line, 0, length);
		else
			used += length;
	}
	return 0;
}

u32 blocks__list(struct inside_block *list, u32 room, u64 since)
{
	u32 count = 0, i;

	raw_spin_lock_irq(&lock);
	for (i = 0; i < store->block_count && count < room; i++)
		if (store->blocks[i].facts.site && store->blocks[i].facts.time >= since)
			list[count++] = store->blocks[i].facts;
	raw_spin_unlock_irq(&lock);
	return count;
}

u32 blocks__missed(void)
{
	return READ_ONCE(store->missed);
}
