/*
 * Which bytes of a call are stored, and where, depends only on its command and on the headers of
 * its attributes and parts. So parts__unpack() decides that once, and this keeps the result.
 */
#include "recording/capture/repeats.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "recording/trace/record_layout.h"

#define INVOKE_WRITE METHOD(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE)
#define SLOT_BITS 8
#define FIRST_WORD (sizeof(struct ring_call) / sizeof(uint64_t))
/* Of a ring record. Its image has at most six times as many: two parts for each attribute. */
#define MOST_WORDS 128

struct fixed_word {
	uint64_t value;
	size_t at; /* in the ring record */
};

struct stored_word {
	uint64_t mask; /* the end of a part may be followed by anything */
	uint32_t from, to; /* in the ring record, and in the image */
};

struct slot {
	struct repeat repeat;
	size_t size;
	uint16_t attribute_count;
	bool has_site;
	const struct fixed_word *fixed_end;
	const struct stored_word *stored_end;
	struct call_image image;
	struct fixed_word fixed[MOST_WORDS];
	struct stored_word stored[2 * MOST_WORDS];
	struct raw_part parts[RAW_MAX_PARTS];
	uint64_t words[6 * MOST_WORDS];
};

struct repeats {
	struct slot *slots[1 << SLOT_BITS];
};

struct repeats *repeats__new(void)
{
	return g_new0(struct repeats, 1);
}

void repeats__free(struct repeats *repeats)
{
	for (size_t i = 0; i < G_N_ELEMENTS(repeats->slots); i++)
		g_free(repeats->slots[i]);
	g_free(repeats);
}

static struct slot **slot_for(struct repeats *repeats, const struct ring_call *ring, size_t size)
{
	uint64_t key = (uint64_t)ring->command << 16 | size | ring->route;

	/* libibverbs puts the write command first. */
	if (ring->command == INVOKE_WRITE && ring->attribute_count)
		key += ((const struct ib_uverbs_attr *)(ring + 1))->data << 48;
	return &repeats->slots[key * 0x9e3779b97f4a7c15u >> (64 - SLOT_BITS)];
}

/* Numbers the states of all images, so that a writer can tell whether it saw the one before. */
static uint64_t next_version(void)
{
	static uint64_t last;

	return ++last;
}

struct repeat *repeats__match(struct repeats *repeats, const struct ring_call *ring, size_t size,
			      uint32_t pid, uint32_t tid)
{
	struct slot *slot = *slot_for(repeats, ring, size);
	const uint64_t *words = (const uint64_t *)ring;
	uint32_t from = UINT32_MAX, to = 0;
	struct raw_call *call;

	if (!slot)
		return NULL;
	call = &slot->repeat.record.call;
	if (ring->err || slot->size != size || call->command != ring->command ||
	    call->route != ring->route || slot->attribute_count != ring->attribute_count ||
	    slot->has_site == !ring->site)
		return NULL;
	for (const struct fixed_word *word = slot->fixed; word < slot->fixed_end; word++)
		if (words[word->at] != word->value)
			return NULL;
	if (call->pid != pid || call->tid != tid || call->file != ring->file) {
		call->pid = pid;
		call->tid = tid;
		call->file = ring->file;
		from = 0;
		to = record_layout__build_header((uint8_t *)slot->words, call) / sizeof(uint64_t);
	}
	for (const struct stored_word *word = slot->stored; word < slot->stored_end; word++) {
		uint64_t value = words[word->from] & word->mask;

		if (G_LIKELY(slot->words[word->to] == value))
			continue;
		slot->words[word->to] = value;
		from = MIN(from, word->to);
		to = word->to + 1;
	}
	call->duration_ns = ring->duration;
	slot->image.changes =
		(struct image_changes){ slot->image.changes.version, next_version(), from, to };
	return &slot->repeat;
}

/* What a CM call or a vendor's method stores depends on the bytes of its parts too. */
static bool is_kept(const struct ring_call *ring, size_t size, const struct wire_call *call)
{
	return !ring->err && call->verb && !(call->verb->flags & VERB_VENDOR) &&
	       size <= MOST_WORDS * sizeof(uint64_t) && size % sizeof(uint64_t) == 0 &&
	       (ring->route == ROUTE_WRITE || ring->route == ROUTE_MMAP ||
		(ring->route == ROUTE_IOCTL &&
		 !((ring->command >> 16 | ring->command) & UVERBS_ID_NS_MASK)));
}

static void find_fixed_words(struct slot *slot, const struct ring_call *ring)
{
	const uint64_t *words = (const uint64_t *)ring;
	size_t at = FIRST_WORD, count = slot->size / sizeof(*words);
	struct fixed_word *word = slot->fixed;

	for (size_t i = 0; i < ring->attribute_count && at + 2 <= count; i++, at += 2) {
		const struct ib_uverbs_attr *attr = (const void *)&words[at];

		*word++ = (struct fixed_word){ words[at], at };
		if (ring->command == INVOKE_WRITE && attr->attr_id == PART_WRITE_COMMAND)
			*word++ = (struct fixed_word){ words[at + 1], at + 1 };
	}
	while (at < count) {
		const struct ring_part *part = (const void *)&words[at];

		*word++ = (struct fixed_word){ words[at], at };
		at += 1 + ((part->kept & ~RING_PART_OUT) + 7) / 8;
	}
	slot->fixed_end = word;
}

static void find_stored_words(struct slot *slot, const struct ring_call *ring,
			      const struct raw_call *call)
{
	struct stored_word *word = slot->stored;

	for (size_t i = 0; i < call->part_count; i++) {
		size_t from = call->parts[i].data - (const uint8_t *)ring;
		size_t to = slot->parts[i].data - (const uint8_t *)slot->words;

		for (size_t at = 0; at < call->parts[i].kept; at += 8, word++) {
			*word = (struct stored_word){ 0, (from + at) / 8, (to + at) / 8 };
			memset(&word->mask, 0xff, MIN(call->parts[i].kept - at, 8));
		}
	}
	slot->stored_end = word;
}

struct repeat *repeats__learn(struct repeats *repeats, const struct ring_call *ring, size_t size,
			      const struct wire_call *call)
{
	struct slot **place = slot_for(repeats, ring, size), *slot;
	struct record *record;

	if (!is_kept(ring, size, call))
		return NULL;
	slot = *place = *place ?: g_new(struct slot, 1);
	record = &slot->repeat.record;
	slot->repeat = (struct repeat){ { RECORD_CALL, .image = &slot->image },
					{ &record->call, call->verb, call->form } };
	slot->size = size;
	slot->attribute_count = ring->attribute_count;
	slot->has_site = ring->site;
	slot->image = (struct call_image){ (const uint8_t *)slot->words,
					   record_layout__build((uint8_t *)slot->words, call->raw,
								NULL) };
	record_layout__read_call(slot->image.bytes, slot->image.size, &record->call, slot->parts);
	find_fixed_words(slot, ring);
	find_stored_words(slot, ring, call->raw);
	return &slot->repeat;
}
