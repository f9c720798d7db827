/*
 * Finds queues in the guest's memory. A queue's pages are checked when it is created, so that each
 * of its entries has an address from then on.
 */
#include "vm/mlx5/firmware.h"

/* A umem is memory that a DEVX program has pinned, to place its queues in. */
enum {
	UMEM_LOG_PAGE_SIZE = BITS(0x9b, 5),
	UMEM_START = BITS(0xa0, 32),
	UMEM_PAGE_COUNT = BITS(0xc0, 64),
	REQUEST_UMEM_PAGES = 0x30,
	LOG_SMALLEST_PAGE = 12,
	RECORD_SIZE = 8,
	/* Entries and records are aligned, so that none straddles two pages. */
	QUEUE_ALIGNMENT = 64,
};

static void allocate_pages(struct card *card, struct region *region, size_t count)
{
	region->pages = g_new(uint64_t, count);
	region->page_count = count;
	card->held_bytes += count * sizeof(*region->pages);
}

void card__free_region(struct card *card, struct region *region)
{
	card->held_bytes -= region->page_count * sizeof(*region->pages);
	g_free(region->pages);
	*region = (struct region){ 0 };
}

/* The low bits of an address in the list are flags. */
static enum refusal read_pages(struct card *card, struct region *region, struct bytes list,
			       uint64_t count)
{
	if (count > list.size / 8)
		return REFUSED_TOO_FEW_PAGES;
	if (card->held_bytes > MOST_HELD_BYTES)
		return REFUSED_NO_MEMORY;
	allocate_pages(card, region, count);
	for (size_t i = 0; i < count; i++)
		region->pages[i] = bytes__get(bytes__from(list, i * 8), BYTES(0, 8)) & ~0xffull;
	return ACCEPTED;
}

static size_t pages_needed(const struct region *region, uint64_t size)
{
	return size ? ((region->start + size - 1) >> region->log_page_size) + 1 : 0;
}

static bool holds(const struct region *region, uint64_t offset, uint64_t size)
{
	/* A request lists under 2^21 pages, of at most 2^43 bytes. */
	uint64_t end = (uint64_t)region->page_count << region->log_page_size;

	return region->start <= end && offset <= end - region->start &&
	       size <= end - region->start - offset;
}

static uint64_t address_in(const struct region *region, uint64_t offset)
{
	offset += region->start;
	return region->pages[offset >> region->log_page_size] +
	       offset % (1ull << region->log_page_size);
}

enum refusal card_command__set_up_umem(struct card_command *command)
{
	struct bytes context = BYTES_OF(command->object->context);
	struct region *region = &command->object->region;

	region->log_page_size = LOG_SMALLEST_PAGE + bytes__get(context, UMEM_LOG_PAGE_SIZE);
	region->start = bytes__get(context, UMEM_START);
	return read_pages(command->card, region, bytes__from(command->in, REQUEST_UMEM_PAGES),
			  bytes__get(context, UMEM_PAGE_COUNT));
}

static enum refusal place_in_umem(struct card_command *command, const struct placement *placement,
				  struct region *region)
{
	const struct card_object *umem = card_command__use(command, KIND_UMEM, placement->umem);
	uint64_t start;

	if (!umem)
		return REFUSED_NO_SUCH_OBJECT;
	start = umem->region.start + placement->umem_offset;
	if (!holds(&umem->region, placement->umem_offset, placement->size) ||
	    start % QUEUE_ALIGNMENT)
		return REFUSED_OUT_OF_RANGE;
	region->log_page_size = umem->region.log_page_size;
	region->start = start % (1ull << region->log_page_size);
	allocate_pages(command->card, region, pages_needed(region, placement->size));
	for (size_t i = 0; i < region->page_count; i++)
		region->pages[i] = umem->region.pages[(start >> region->log_page_size) + i];
	return ACCEPTED;
}

enum refusal card_command__place(struct card_command *command, const struct placement *placement,
				 struct region *region)
{
	if (placement->in_umem && placement->size)
		return place_in_umem(command, placement, region);
	region->log_page_size = LOG_SMALLEST_PAGE + placement->log_page_size;
	region->start = (uint64_t)placement->page_offset << (region->log_page_size - 6);
	return read_pages(command->card, region, bytes__from(command->in, REQUEST_HEAD_SIZE),
			  pages_needed(region, placement->size));
}

enum refusal card_command__place_record(struct card_command *command,
					const struct placement *placement)
{
	const struct card_object *umem;

	command->object->record = placement->record;
	if (!placement->record_in_umem || !placement->size)
		return ACCEPTED;
	umem = card_command__use(command, KIND_UMEM, placement->record_umem);
	if (!umem)
		return REFUSED_NO_SUCH_OBJECT;
	if (!holds(&umem->region, placement->record, RECORD_SIZE) ||
	    (umem->region.start + placement->record) % RECORD_SIZE)
		return REFUSED_OUT_OF_RANGE;
	command->object->record = address_in(&umem->region, placement->record);
	return ACCEPTED;
}

uint64_t card_object__entry(const struct card_object *object, const struct ring *ring,
			    uint32_t index)
{
	return address_in(&object->region,
			  ring->offset + (index % (1ull << ring->log_count) << ring->log_stride));
}
