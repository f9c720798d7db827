/*
 * Encodes each entry as its difference from an earlier one. This runs once for every traced call.
 */
#include <string.h>

#include "recording/trace/chunk.h"
#include "recording/trace/entry.h"
#include "recording/trace/record_layout.h"

#define TABLE_BITS 11
/* An entry is at worst a little larger than its image, so these leave room for one more. */
#define FULL_SIZE RECORD_LAYOUT_MAX_SIZE
#define ENTRIES_CAPACITY (FULL_SIZE + 2 * RECORD_LAYOUT_MAX_SIZE)
#define FULL_EXPANDED (CHUNK_MAX_EXPANDED - 3 * RECORD_LAYOUT_MAX_SIZE)
#define FULL_IMAGES (2 * RECORD_LAYOUT_MAX_SIZE)

G_STATIC_ASSERT((1 << TABLE_BITS) > ENTRY_MAX_SLOTS);

struct slot {
	uint64_t likeness;
	uint32_t type;
	uint32_t size;
	uint64_t *words;
	uint64_t version; /* of the image that they hold, or 0 */
};

struct packer {
	uint8_t *entries;
	uint64_t *images;
	struct slot slots[ENTRY_MAX_SLOTS];

	struct {
		uint32_t size;
		uint32_t image_bytes; /* of all entries */
		uint32_t slot_bytes;
		uint32_t count;
		uint32_t slot_count;
		uint64_t seq;
		uint64_t time_ns;
		uint16_t table[1 << TABLE_BITS]; /* a slot's number plus one */
	} chunk;
};

struct packer *packer__new(void)
{
	struct packer *packer = g_new0(struct packer, 1);

	packer->entries = g_malloc(ENTRIES_CAPACITY);
	packer->images = g_malloc(FULL_IMAGES + RECORD_LAYOUT_MAX_SIZE);
	return packer;
}

void packer__free(struct packer *packer)
{
	g_free(packer->entries);
	g_free(packer->images);
	g_free(packer);
}

static inline uint8_t *put_number(uint8_t *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = (uint8_t)(number | 0x80);
	*out++ = (uint8_t)number;
	return out;
}

static inline uint8_t *put_step(uint8_t *out, uint64_t *last, uint64_t number)
{
	uint64_t step = number - *last;

	*last = number;
	return put_number(out, step << 1 ^ -(step >> 63));
}

/* The cell of the table that holds the slot for @entry, or the empty one where it belongs. */
static inline uint16_t *find_cell(struct packer *packer, const struct entry *entry,
				  uint64_t likeness)
{
	size_t cell = (likeness + entry->size) * 0x9e3779b97f4a7c15u >> (64 - TABLE_BITS);
	uint16_t *table = packer->chunk.table;

	for (; table[cell]; cell = (cell + 1) % (1 << TABLE_BITS)) {
		const struct slot *slot = &packer->slots[table[cell] - 1];

		if (slot->likeness == likeness && slot->size == entry->size &&
		    slot->type == entry->type)
			break;
	}
	return &table[cell];
}

static uint8_t *put_new_slot(struct packer *packer, uint8_t *out, uint32_t type, size_t size,
			     uint64_t likeness)
{
	uint64_t *words = memset(packer->images + packer->chunk.slot_bytes / 8, 0, size);

	packer->slots[packer->chunk.slot_count] =
		(struct slot){ likeness, type, (uint32_t)size, words };
	packer->chunk.slot_bytes += (uint32_t)size;
	out = put_number(out, packer->chunk.slot_count++);
	return put_number(put_number(out, type), size / 8);
}

/* Writes the runs of bytes in which the words from @i up to @words differ, and updates @old. */
G_GNUC_NO_INLINE static uint8_t *put_patches(uint8_t *out, uint64_t *old, const uint64_t *new,
					     size_t i, size_t words)
{
	size_t done = 0;

	for (; i < words; i++) {
		size_t start, end;
		uint64_t changed;

		if (old[i] == new[i])
			continue;
		start = i * 8 + (size_t)__builtin_ctzll(GUINT64_TO_LE(old[i] ^ new[i])) / 8;
		do {
			changed = GUINT64_TO_LE(old[i] ^ new[i]);
			old[i] = new[i];
		} while (++i < words && old[i] != new[i]);
		end = i * 8 - (size_t)__builtin_clzll(changed) / 8;

		out = put_number(put_number(out, end - start), start - done);
		out = mempcpy(out, (const uint8_t *)new + start, end - start);
		done = end;
	}
	return out;
}

__attribute__((always_inline)) static inline void add(struct packer *packer,
						      const struct entry *entry, uint64_t likeness,
						      const struct image_changes *changes)
{
	uint8_t *out = packer->entries + packer->chunk.size;
	uint16_t *cell = find_cell(packer, entry, likeness);
	struct slot *slot;

	if (G_LIKELY(*cell)) {
		out = put_number(out, *cell - 1u);
	} else {
		out = put_new_slot(packer, out, entry->type, entry->size, likeness);
		*cell = (uint16_t)packer->chunk.slot_count;
	}
	slot = &packer->slots[*cell - 1];
	out = put_step(out, &packer->chunk.seq, entry->seq);
	out = put_step(out, &packer->chunk.time_ns, entry->time_ns);
	out = put_number(out, entry->duration_ns);
	if (!slot->version || slot->version != changes->before)
		out = put_patches(out, slot->words, (const uint64_t *)entry->image, 0,
				  entry->size / 8);
	else if (changes->from < changes->to)
		out = put_patches(out, slot->words, (const uint64_t *)entry->image, changes->from,
				  changes->to);
	out = put_number(out, 0);
	slot->version = changes->version;

	packer->chunk.size = (uint32_t)(out - packer->entries);
	packer->chunk.image_bytes += (uint32_t)entry->size;
	packer->chunk.count++;
}

bool packer__is_full(const struct packer *packer, uint32_t target_size)
{
	return packer->chunk.size >= MIN(target_size, FULL_SIZE) ||
	       packer->chunk.size + packer->chunk.image_bytes >= FULL_EXPANDED ||
	       packer->chunk.slot_bytes >= FULL_IMAGES ||
	       packer->chunk.slot_count == ENTRY_MAX_SLOTS;
}

void packer__add(struct packer *packer, const struct entry *entry, uint64_t likeness)
{
	add(packer, entry, likeness, &(struct image_changes){ 0 });
}

bool packer__add_repeat(struct packer *packer, const struct record *record, uint32_t target_size)
{
	const struct call_image *image = record->image;
	struct entry entry = entry__of(record, RECORD_CALL, image->bytes, image->size);

	add(packer, &entry, raw_call__likeness(&record->call), &image->changes);
	return packer__is_full(packer, target_size);
}

struct packed packer__take(struct packer *packer)
{
	struct packed packed = { packer->entries, packer->chunk.size,
				 packer->chunk.size + packer->chunk.image_bytes,
				 packer->chunk.count };

	if (packed.count)
		memset(&packer->chunk, 0, sizeof(packer->chunk));
	return packed;
}
