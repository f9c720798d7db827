// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
/*
 * The memory that the driver lends a ConnectX-3, and the event and completion queues that the card
 * finds through it. The guest has no IOMMU, so a DMA address is a physical one.
 */
#include <linux/io.h>
#include <linux/mlx4/cq.h>
#include <linux/mlx4/device.h>
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "mlx4.h"

#define MAPPING_BYTES 16
#define REGION_BYTES 64
#define LAYOUT_REGIONS 0xf0
#define LAYOUT_TRANSLATIONS 0x100

/* Both kinds of queue have these in common: places in the context, and the shape of an entry. */
#define CONTEXT_LOG_ENTRIES 0x0c
#define CONTEXT_VECTOR 0x17
#define CONTEXT_LOG_PAGES 0x18
#define CONTEXT_TRANSLATIONS 0x1b
#define ENTRY_BYTES 32
#define ENTRY_OWNER 31
#define OWNER_BIT 0x80

struct queue {
	u64 translations; /* where its list of pages begins in the table of all */
	u64 page_bytes;
	u32 entries;
	u32 produced;
	u8 vector;
};

static DEFINE_XARRAY(lent_pages); /* page of the card's address space -> page frame */
static DEFINE_XARRAY(event_queues);
static DEFINE_XARRAY(completion_queues);
static u64 region_table, translation_table;
static u32 command_queue;

u8 *memory__at(u64 address)
{
	return address && page_is_ram(PHYS_PFN(address)) ? phys_to_virt(address) : NULL;
}

/* Each mapping has the card's address, then the host's with the log of the count of pages. */
enum status memory__map(const u8 *list, u32 count)
{
	if (count > MAILBOX_BYTES / MAPPING_BYTES)
		return STATUS_BAD_PARAMETER;
	for (; count--; list += MAPPING_BYTES) {
		u64 card = mailbox__get(list, 0, 8), host = mailbox__get(list, 8, 8);

		for (u64 page = 0; page < BIT_ULL(host & 0x1f); page++)
			if (xa_is_err(xa_store(&lent_pages, PHYS_PFN(card) + page,
					       xa_mk_value(PHYS_PFN(host) + page), GFP_KERNEL)))
				return STATUS_INTERNAL_ERROR;
	}
	return STATUS_OK;
}

void memory__unmap(u64 address, u32 pages)
{
	while (pages--)
		xa_erase(&lent_pages, PHYS_PFN(address) + pages);
}

void memory__set_layout(const u8 *parameters)
{
	region_table = mailbox__get(parameters, LAYOUT_REGIONS, 8);
	translation_table = mailbox__get(parameters, LAYOUT_TRANSLATIONS, 8);
}

/* The entry of @size bytes, a power of two, that holds an address of the card's; or NULL. */
static u8 *lent_entry(u64 address, u32 size)
{
	void *frame = xa_load(&lent_pages, PHYS_PFN(address));
	u8 *page = frame ? memory__at(PFN_PHYS(xa_to_value(frame))) : NULL;

	return page ? page + offset_in_page(round_down(address, size)) : NULL;
}

enum status memory__store_region(u32 number, const u8 *context)
{
	u8 *entry = lent_entry(region_table + (u64)number * REGION_BYTES, REGION_BYTES);

	if (!entry)
		return STATUS_BAD_RESOURCE;
	memcpy(entry, context, REGION_BYTES);
	return STATUS_OK;
}

static u8 *queue_entry(const struct queue *queue, u32 index)
{
	u64 offset = (u64)(index & (queue->entries - 1)) * ENTRY_BYTES;
	u64 slot = translation_table + queue->translations + offset / queue->page_bytes * 8;
	u8 *translation = lent_entry(slot, 8);
	u64 page = translation ? mailbox__get(translation, 0, 8) : 0;

	return page ? memory__at((page & PAGE_MASK) + offset % queue->page_bytes) : NULL;
}

/* An entry is the driver's when its owner bit is the parity of the pass through the queue. */
static u8 drivers_bit(const struct queue *queue, u32 index)
{
	return index & queue->entries ? OWNER_BIT : 0;
}

/* The driver zeroes a queue, and would take the zeroes for entries. */
static enum status adopt_queue(struct queue *queue, const u8 *context)
{
	queue->translations = mailbox__get(context, CONTEXT_TRANSLATIONS, 5);
	queue->page_bytes = PAGE_SIZE << (context[CONTEXT_LOG_PAGES] & 0x1f);
	queue->entries = BIT(context[CONTEXT_LOG_ENTRIES] & 0x1f);
	for (u32 i = 0; i < queue->entries; i++) {
		u8 *entry = queue_entry(queue, queue->produced + i);

		if (!entry)
			return STATUS_BAD_PARAMETER;
		entry[ENTRY_OWNER] = drivers_bit(queue, queue->produced + i) ^ OWNER_BIT;
	}
	return STATUS_OK;
}

static void hand_over(struct queue *queue, u8 *entry, u8 opcode)
{
	smp_store_release(&entry[ENTRY_OWNER], drivers_bit(queue, queue->produced++) | opcode);
}

static struct xarray *queues_of(enum queue_kind kind)
{
	return kind == QUEUE_EVENTS ? &event_queues : &completion_queues;
}

void queue__destroy(enum queue_kind kind, u32 number)
{
	kfree(xa_erase(queues_of(kind), number));
}

enum status queue__create(enum queue_kind kind, u32 number, const u8 *context)
{
	struct queue *queue = kzalloc(sizeof(*queue), GFP_KERNEL);
	enum status status = queue ? adopt_queue(queue, context) : STATUS_INTERNAL_ERROR;

	if (!status) {
		queue->vector = context[CONTEXT_VECTOR];
		if (xa_insert(queues_of(kind), number, queue, GFP_KERNEL))
			status = STATUS_BAD_RESOURCE;
	}
	if (status)
		kfree(queue);
	return status;
}

/* Software copies entries from the old buffer until it meets one that marks the change. */
enum status queue__resize(u32 number, const u8 *context)
{
	struct queue *queue = xa_load(&completion_queues, number);
	u8 *entry = queue ? queue_entry(queue, queue->produced) : NULL;

	if (!entry)
		return STATUS_BAD_RESOURCE;
	hand_over(queue, entry, MLX4_CQE_OPCODE_RESIZE);
	return adopt_queue(queue, context);
}

void queue__take_command_events(u32 number)
{
	command_queue = number;
}

int queue__complete_command(u16 token, enum status status, u64 output)
{
	struct queue *queue = xa_load(&event_queues, command_queue);
	struct mlx4_eqe *event = queue ? (void *)queue_entry(queue, queue->produced) : NULL;

	if (!event)
		return -ENOENT;
	event->type = MLX4_EVENT_TYPE_CMD;
	event->event.cmd.token = cpu_to_be16(token);
	event->event.cmd.status = status;
	event->event.cmd.out_param = cpu_to_be64(output);
	hand_over(queue, (u8 *)event, 0);
	return queue->vector;
}

void queues__reset(void)
{
	unsigned long number;
	struct queue *queue;

	xa_for_each(&event_queues, number, queue) queue__destroy(QUEUE_EVENTS, number);
	xa_for_each(&completion_queues, number, queue) queue__destroy(QUEUE_COMPLETIONS, number);
	xa_destroy(&lent_pages);
}
