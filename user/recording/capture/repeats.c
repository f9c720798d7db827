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
#define SITE_WORD (offsetof(struct ring_call, site) / sizeof(uint64_t))
/* Of a ring record. Its image has at most six times as many: two parts for each attribute. */
#define MOST_WORDS 128

/* Where a word of the ring record goes. A new handle goes to two places. */
struct stored_word {
	uint64_t mask; /* the end of a part may be followed by anything */
	uint32_t to;
	const struct stored_word *next;
};

struct slot {
	struct repeat repeat;
	size_t size; /* 0 once a call has turned out to differ, halfway through */
	struct call_image image;
	size_t changing_count;
	uint8_t changing[MOST_WORDS]; /* the words that the last call changed */

	/* By the word of the ring record. */
	uint64_t last[MOST_WORDS];
	bool is_fixed[MOST_WORDS];
	const struct stored_word *places[MOST_WORDS];

	struct stored_word stored[2 * MOST_WORDS];
	struct raw_part parts[RAW_MAX_PARTS];
	uint64_t words[6 * MOST_WORDS];
};

struct repeats {
	struct slot *slots[1 << SLOT_BITS];
	uint64_t layouts;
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

G_GNUC_NO_INLINE static void change_caller(struct slot *slot, uint32_t pid, uint32_t tid,
					   uint32_t file)
{
	struct raw_call *call = &slot->repeat.record.call;

	call->pid = pid;
	call->tid = tid;
	call->file = file;
	slot->image.changes.from = 0;
	slot->image.changes.to =
		MAX(slot->image.changes.to,
		    record_layout__build_header((uint8_t *)slot->words, call) / sizeof(uint64_t));
}

static inline void take_word(struct slot *slot, size_t at, uint64_t value)
{
	struct image_changes *changes = &slot->image.changes;

	slot->last[at] = value;
	for (const struct stored_word *word = slot->places[at]; word; word = word->next) {
		slot->words[word->to] = value & word->mask;
		changes->from = MIN(changes->from, word->to);
		changes->to = MAX(changes->to, word->to + 1);
	}
}

/* A call mostly changes the same words as the last one did. */
static void take_expected_words(struct slot *slot, const uint64_t *words)
{
	for (size_t i = slot->changing_count; i--;) {
		size_t at = slot->changing[i];

		if (slot->last[at] != words[at])
			take_word(slot, at, words[at]);
		else
			slot->changing[i] = slot->changing[--slot->changing_count];
	}
}

/* False if the call has another layout. */
G_GNUC_NO_INLINE static bool take_other_words(struct slot *slot, const struct ring_call *ring)
{
	const uint64_t *words = (const uint64_t *)ring;

	/* The last word of the header has the errno, the route and the count of attributes. */
	if (slot->repeat.record.call.command != ring->command ||
	    slot->last[FIRST_WORD - 1] != words[FIRST_WORD - 1] ||
	    !slot->last[SITE_WORD] != !ring->site)
		return false;
	if (slot->last[SITE_WORD] != ring->site)
		take_word(slot, SITE_WORD, ring->site);
	memcpy(slot->last, ring, sizeof(*ring));
	for (size_t at = FIRST_WORD; at < slot->size / sizeof(*words); at++) {
		if (slot->last[at] == words[at])
			continue;
		if (slot->is_fixed[at])
			return false;
		take_word(slot, at, words[at]);
		slot->changing[slot->changing_count++] = at;
	}
	return true;
}

struct repeat *repeats__match(struct repeats *repeats, const struct ring_call *ring, size_t size,
			      uint32_t pid, uint32_t tid)
{
	struct slot *slot = *slot_for(repeats, ring, size);
	struct raw_call *call;

	/* A failure must not cost the successes their slot. */
	if (!slot || slot->size != size || ring->err)
		return NULL;
	slot->image.changes = (struct image_changes){ slot->image.changes.version, next_version(),
						      UINT32_MAX, 0 };
	take_expected_words(slot, (const uint64_t *)ring);
	if (memcmp(slot->last + SITE_WORD, &ring->site, size - offsetof(struct ring_call, site)) &&
	    !take_other_words(slot, ring)) {
		slot->size = 0;
		return NULL;
	}
	call = &slot->repeat.record.call;
	call->duration_ns = ring->duration;
	if (call->pid != pid || call->tid != tid || call->file != ring->file)
		change_caller(slot, pid, tid, ring->file);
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

	memset(slot->is_fixed, false, count);
	for (size_t i = 0; i < ring->attribute_count && at + 2 <= count; i++, at += 2) {
		const struct ib_uverbs_attr *attr = (const void *)&words[at];

		slot->is_fixed[at] = true;
		slot->is_fixed[at + 1] =
			ring->command == INVOKE_WRITE && attr->attr_id == PART_WRITE_COMMAND;
	}
	while (at < count) {
		const struct ring_part *part = (const void *)&words[at];

		slot->is_fixed[at] = true;
		at += 1 + ((part->kept & ~RING_PART_OUT) + 7) / 8;
	}
}

static void find_stored_words(struct slot *slot, const struct ring_call *ring,
			      const struct raw_call *call)
{
	struct stored_word *word = slot->stored;

	for (size_t i = 0; i < slot->size / sizeof(uint64_t); i++)
		slot->places[i] = NULL;
	for (size_t i = 0; i < call->part_count; i++) {
		size_t from = call->parts[i].data - (const uint8_t *)ring;
		size_t to = slot->parts[i].data - (const uint8_t *)slot->words;

		for (size_t at = 0; at < call->parts[i].kept; at += 8, word++) {
			const struct stored_word **first = &slot->places[(from + at) / 8];

			*word = (struct stored_word){ 0, (to + at) / 8, *first };
			memset(&word->mask, 0xff, MIN(call->parts[i].kept - at, 8));
			*first = word;
		}
	}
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
	slot->changing_count = 0;
	memcpy(slot->last, ring, size);
	slot->image =
		(struct call_image){ (const uint8_t *)slot->words,
				     record_layout__build((uint8_t *)slot->words, call->raw, NULL),
				     ++repeats->layouts };
	record_layout__read_call(slot->image.bytes, slot->image.size, &record->call, slot->parts);
	find_fixed_words(slot, ring);
	find_stored_words(slot, ring, call->raw);
	return &slot->repeat;
}
