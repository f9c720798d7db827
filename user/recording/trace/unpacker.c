/* Decodes the entries of a chunk, within the sizes that its header declared. */
#include <errno.h>
#include <string.h>

#include "recording/trace/entry.h"
#include "recording/trace/record_layout.h"

/* Keeps sums of times, and their conversion to JSON's signed integers, from overflowing. */
#define MAX_NUMBER (UINT64_C(1) << 61)

struct slot {
	uint32_t type;
	uint32_t size;
	uint8_t *image;
};

struct unpacker {
	GArray *slots;
	const uint8_t *bytes;
	size_t size;
	size_t at;
	size_t image_budget;
	uint64_t seq;
	uint64_t time_ns;
	bool malformed;
};

static void clear_slot(void *slot)
{
	g_free(((struct slot *)slot)->image);
}

struct unpacker *unpacker__new(void)
{
	struct unpacker *unpacker = g_new0(struct unpacker, 1);

	unpacker->slots = g_array_new(FALSE, FALSE, sizeof(struct slot));
	g_array_set_clear_func(unpacker->slots, clear_slot);
	return unpacker;
}

void unpacker__free(struct unpacker *unpacker)
{
	g_array_unref(unpacker->slots);
	g_free(unpacker);
}

void unpacker__start(struct unpacker *unpacker, const GByteArray *entries, uint32_t expanded_size)
{
	*unpacker = (struct unpacker){
		.slots = g_array_set_size(unpacker->slots, 0),
		.bytes = entries->data,
		.size = entries->len,
		.image_budget = expanded_size - MIN(expanded_size, entries->len),
	};
}

/* Gives 0 for a malformed number, and remembers it for one check at the end of the entry. */
static inline uint64_t get_number(struct unpacker *unpacker)
{
	uint64_t number = 0;

	for (unsigned shift = 0; shift < 64 && unpacker->at < unpacker->size; shift += 7) {
		uint8_t byte = unpacker->bytes[unpacker->at++];

		number |= (uint64_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			return number;
	}
	unpacker->malformed = true;
	return 0;
}

static uint64_t get_step(struct unpacker *unpacker, uint64_t *last)
{
	uint64_t number = get_number(unpacker);

	return *last += number >> 1 ^ -(number & 1);
}

static bool add_slot(struct unpacker *unpacker)
{
	uint64_t type = get_number(unpacker);
	uint64_t words = get_number(unpacker);
	struct slot slot = { .type = (uint32_t)MIN(type, UINT32_MAX), .size = (uint32_t)words * 8 };

	if (!words || words > RECORD_LAYOUT_MAX_SIZE / 8 || unpacker->slots->len == ENTRY_MAX_SLOTS)
		return false;
	slot.image = g_malloc0(slot.size);
	g_array_append_val(unpacker->slots, slot);
	return true;
}

static struct slot *get_slot(struct unpacker *unpacker)
{
	uint64_t number = get_number(unpacker);

	if (number > unpacker->slots->len ||
	    (number == unpacker->slots->len && !add_slot(unpacker)))
		return NULL;
	return &g_array_index(unpacker->slots, struct slot, number);
}

static bool apply_patches(struct unpacker *unpacker, struct slot *slot)
{
	size_t done = 0;

	for (uint64_t length; (length = get_number(unpacker));) {
		uint64_t skip = get_number(unpacker);

		if (skip > slot->size - done || length > slot->size - done - skip ||
		    length > unpacker->size - unpacker->at)
			return false;
		memcpy(slot->image + done + skip, unpacker->bytes + unpacker->at, length);
		unpacker->at += length;
		done += skip + length;
	}
	return true;
}

static bool get_entry(struct unpacker *unpacker, struct entry *entry)
{
	struct slot *slot = get_slot(unpacker);

	if (!slot || slot->size > unpacker->image_budget)
		return false;
	unpacker->image_budget -= slot->size;
	entry->type = slot->type;
	entry->image = slot->image;
	entry->size = slot->size;
	entry->seq = get_step(unpacker, &unpacker->seq);
	entry->time_ns = get_step(unpacker, &unpacker->time_ns);
	entry->duration_ns = get_number(unpacker);
	return apply_patches(unpacker, slot) && !unpacker->malformed &&
	       (entry->seq | entry->time_ns | entry->duration_ns) < MAX_NUMBER;
}

int unpacker__next(struct unpacker *unpacker, struct entry *entry)
{
	if (unpacker->at == unpacker->size)
		return 0;
	if (get_entry(unpacker, entry))
		return 1;
	unpacker->at = unpacker->size;
	return -EBADMSG;
}
