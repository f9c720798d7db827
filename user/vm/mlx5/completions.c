/* The queues that the card writes to: completion queues, and the event queues that announce them.
 */
#include "vm/mlx5/firmware.h"

/* In the contexts of both kinds. */
enum {
	QUEUE_PAGE_OFFSET = BITS(0x54, 6),
	QUEUE_LOG_COUNT = BITS(0x63, 5),
	QUEUE_LOG_PAGE_SIZE = BITS(0xc3, 5),
	REQUEST_CONTEXT = 0x10,
	ENTRY_SIZE = 64,
	LOG_ENTRY_SIZE = 6,
	/* Software knows a new entry by this bit, which changes with each pass through the queue.
	 */
	ENTRY_OWNER = BITS(511, 1),
};

enum {
	EQ_VECTOR = BITS(0xb4, 12),
	REQUEST_EQ_EVENTS = BITS(0x2c0, 64),
	EVENT_TYPE = BYTES(1, 1),
	EVENT_FIRST_WORD = BYTES(32, 4),
	EVENT_CQ_SYNDROME = BYTES(43, 1),
	EVENT_LAST_WORD = BYTES(56, 4),
	CQ_SYNDROME_OVERRUN = 1,
};

enum {
	CQ_STATUS = BITS(0x0, 4),
	CQ_RECORD_IN_UMEM = BITS(0x6, 1),
	CQ_WIDE_ENTRIES = BITS(0x8, 3),
	CQ_IGNORES_OVERRUN = BITS(0xe, 1),
	CQ_RECORD_UMEM = BITS(0x20, 32),
	CQ_MODERATION = BITS(0x80, 32),
	CQ_EQ = BITS(0xa0, 32),
	CQ_RECORD = BITS(0x1c0, 64),
	REQUEST_CQ_UMEM_OFFSET = BITS(0x280, 64),
	REQUEST_CQ_UMEM = BITS(0x2c0, 32),
	REQUEST_CQ_IN_UMEM = BITS(0x2e0, 1),
	CQ_STATUS_OVERRUN = 9,
	MODIFIER_RESIZE = 1,
	/* Software counts the entries that it has polled in 24 bits. */
	COUNT_MASK = 0xffffff,
	ARM_SOLICITED_ONLY = 1 << 24,
};

enum {
	COMPLETION_USER_INDEX = BYTES(33, 3),
	COMPLETION_TIME = BYTES(48, 8),
	COMPLETION_VENDOR_ERROR = BYTES(54, 1),
	COMPLETION_SYNDROME = BYTES(55, 1),
	COMPLETION_OPCODE = BYTES(56, 1),
	COMPLETION_QUEUE = BYTES(57, 3),
	COMPLETION_COUNTER = BYTES(60, 2),
	COMPLETION_TYPE = BITS(504, 4),
	TYPE_SENT = 0,
	TYPE_RESIZED = 5,
	TYPE_SEND_ERROR = 13,
	TYPE_RECEIVE_ERROR = 14,
};

static struct placement placement_of(struct bytes context, const struct ring *ring)
{
	return (struct placement){
		.size = 1ull << (ring->log_count + ring->log_stride),
		.log_page_size = bytes__get(context, QUEUE_LOG_PAGE_SIZE),
		.page_offset = bytes__get(context, QUEUE_PAGE_OFFSET),
	};
}

/* Of a 128-byte entry, the second half is the completion. */
static void append(struct card *card, struct card_object *queue, struct ring *ring,
		   struct bytes entry)
{
	struct ring tail = *ring;

	tail.offset += (1u << ring->log_stride) - ENTRY_SIZE;
	bytes__set(entry, ENTRY_OWNER, ring->done >> ring->log_count);
	card__write_memory(card, card_object__entry(queue, &tail, ring->done++), entry);
}

enum refusal card_command__set_up_eq(struct card_command *command)
{
	struct card_object *eq = command->object;
	struct bytes context = BYTES_OF(eq->context);
	struct placement placement;

	eq->eq.events = bytes__get(command->in, REQUEST_EQ_EVENTS);
	eq->eq.ring.log_count = bytes__get(context, QUEUE_LOG_COUNT);
	eq->eq.ring.log_stride = LOG_ENTRY_SIZE;
	if (eq->eq.ring.log_count > card__limit(command->card, LIMIT_LOG_EQ_DEPTH) ||
	    bytes__get(context, EQ_VECTOR) >= CARD_VECTORS)
		return REFUSED_OUT_OF_RANGE;
	placement = placement_of(context, &eq->eq.ring);
	return card_command__place(command, &placement, &eq->region);
}

struct card_object *card__find_listener(struct card *card, enum card_event type)
{
	GHashTableIter queues;
	void *eq;

	g_hash_table_iter_init(&queues, card->objects[KIND_EQ]);
	while (g_hash_table_iter_next(&queues, NULL, &eq))
		if (((struct card_object *)eq)->eq.events >> type & 1)
			return eq;
	return NULL;
}

void card__post_event(struct card *card, struct card_object *eq, enum card_event type,
		      uint32_t subject)
{
	uint8_t data[ENTRY_SIZE] = { 0 };
	struct bytes entry = BYTES_OF(data);

	if (!eq)
		return;
	bytes__set(entry, EVENT_TYPE, type);
	if (type == CARD_EVENT_COMMAND || type == CARD_EVENT_CQ_ERROR)
		bytes__set(entry, EVENT_FIRST_WORD, subject);
	else
		bytes__set(entry, EVENT_LAST_WORD, subject);
	if (type == CARD_EVENT_CQ_ERROR)
		bytes__set(entry, EVENT_CQ_SYNDROME, CQ_SYNDROME_OVERRUN);
	append(card, eq, &eq->eq.ring, entry);
	card__interrupt(card, bytes__get(BYTES_OF(eq->context), EQ_VECTOR));
}

/* Reads the shape of a CQ from a request to create or resize one. */
static enum refusal read_cq(struct card_command *command, struct ring *ring,
			    struct placement *placement)
{
	struct bytes context = bytes__from(command->in, REQUEST_CONTEXT);

	ring->log_count = bytes__get(context, QUEUE_LOG_COUNT);
	ring->log_stride = LOG_ENTRY_SIZE + !!bytes__get(context, CQ_WIDE_ENTRIES);
	*placement = placement_of(context, ring);
	placement->in_umem = bytes__get(command->in, REQUEST_CQ_IN_UMEM);
	placement->umem = bytes__get(command->in, REQUEST_CQ_UMEM);
	placement->umem_offset = bytes__get(command->in, REQUEST_CQ_UMEM_OFFSET);
	placement->record_in_umem = bytes__get(context, CQ_RECORD_IN_UMEM);
	placement->record_umem = bytes__get(context, CQ_RECORD_UMEM);
	placement->record = bytes__get(context, CQ_RECORD);
	return ring->log_count > card__limit(command->card, LIMIT_LOG_CQ_DEPTH) ?
		       REFUSED_OUT_OF_RANGE :
		       ACCEPTED;
}

enum refusal card_command__set_up_cq(struct card_command *command)
{
	struct card_object *cq = command->object;
	struct placement placement;
	enum refusal refusal = read_cq(command, &cq->cq.ring, &placement);

	bytes__set(BYTES_OF(cq->context), CQ_STATUS, 0);
	if (!refusal)
		refusal = card_command__place(command, &placement, &cq->region);
	return refusal ?: card_command__place_record(command, &placement);
}

/* Whether @wanted more entries fit in a queue of 2^@log_count, beside those not yet polled. */
static bool has_room(struct card *card, struct card_object *cq, unsigned int log_count,
		     uint32_t wanted)
{
	uint8_t record[4];

	if (((cq->cq.ring.done - cq->cq.polled) & COUNT_MASK) + wanted <= 1ull << log_count)
		return true;
	card__read_memory(card, cq->record, BYTES_OF(record));
	cq->cq.polled = bytes__get(BYTES_OF(record), BYTES(1, 3));
	return ((cq->cq.ring.done - cq->cq.polled) & COUNT_MASK) + wanted <= 1ull << log_count;
}

/* A last entry in the old memory tells software where to stop moving entries to the new. */
static enum refusal resize_cq(struct card_command *command)
{
	struct card_object *cq = command->object;
	struct card *card = command->card;
	uint8_t entry[ENTRY_SIZE] = { 0 };
	struct region region = { 0 };
	struct placement placement;
	struct ring ring = { 0 };
	enum refusal refusal = read_cq(command, &ring, &placement);

	if (refusal || placement.in_umem)
		return REFUSED_OUT_OF_RANGE;
	if (!has_room(card, cq, MIN(ring.log_count, cq->cq.ring.log_count), 1))
		return REFUSED_QUEUE_STATE;
	refusal = card_command__place(command, &placement, &region);
	if (refusal)
		return refusal;
	bytes__set(BYTES_OF(entry), COMPLETION_TYPE, TYPE_RESIZED);
	append(card, cq, &cq->cq.ring, BYTES_OF(entry));
	card__free_region(card, &cq->region);
	ring.done = cq->cq.ring.done;
	cq->cq.ring = ring;
	cq->region = region;
	bytes__set(BYTES_OF(cq->context), QUEUE_LOG_COUNT, ring.log_count);
	return ACCEPTED;
}

enum refusal card_command__modify_cq(struct card_command *command)
{
	if (command->modifier == MODIFIER_RESIZE)
		return resize_cq(command);
	bytes__set(BYTES_OF(command->object->context), CQ_MODERATION,
		   bytes__get(bytes__from(command->in, REQUEST_CONTEXT), CQ_MODERATION));
	return ACCEPTED;
}

static void announce(struct card *card, struct card_object *cq)
{
	uint32_t eq = bytes__get(BYTES_OF(cq->context), CQ_EQ);

	cq->cq.arming = CQ_UNARMED;
	card__post_event(card, card__find(card, KIND_EQ, eq), CARD_EVENT_COMPLETION, cq->number);
}

void card__complete(struct card *card, struct card_object *cq,
		    const struct card_completion *completion)
{
	struct bytes context = BYTES_OF(cq->context);
	uint8_t data[ENTRY_SIZE] = { 0 };
	struct bytes entry = BYTES_OF(data);

	if (bytes__get(context, CQ_STATUS))
		return;
	if (!bytes__get(context, CQ_IGNORES_OVERRUN) &&
	    !has_room(card, cq, cq->cq.ring.log_count, 1)) {
		bytes__set(context, CQ_STATUS, CQ_STATUS_OVERRUN);
		card__post_event(card, card__find_listener(card, CARD_EVENT_CQ_ERROR),
				 CARD_EVENT_CQ_ERROR, cq->number);
		return;
	}
	bytes__set(entry, COMPLETION_USER_INDEX, completion->user_index);
	bytes__set(entry, COMPLETION_OPCODE, completion->opcode);
	bytes__set(entry, COMPLETION_QUEUE, completion->queue);
	bytes__set(entry, COMPLETION_COUNTER, completion->counter);
	if (completion->syndrome) {
		bytes__set(entry, COMPLETION_VENDOR_ERROR, completion->vendor_error);
		bytes__set(entry, COMPLETION_SYNDROME, completion->syndrome);
		bytes__set(entry, COMPLETION_TYPE,
			   completion->receive ? TYPE_RECEIVE_ERROR : TYPE_SEND_ERROR);
		cq->cq.done_at_error = cq->cq.ring.done + 1;
	} else {
		bytes__set(entry, COMPLETION_TIME, card__ticks(card));
		bytes__set(entry, COMPLETION_TYPE, TYPE_SENT);
	}
	append(card, cq, &cq->cq.ring, entry);
	if (cq->cq.arming == CQ_ARMED || (cq->cq.arming && completion->syndrome))
		announce(card, cq);
}

/* The request says how far software has polled. What came after that is announced at once. */
void card__arm_cq(struct card *card, uint32_t number, uint32_t request)
{
	struct card_object *cq = card__find(card, KIND_CQ, number);
	uint32_t unseen;

	if (!cq)
		return;
	unseen = (cq->cq.ring.done - request) & COUNT_MASK;
	if (!(request & ARM_SOLICITED_ONLY))
		cq->cq.arming = CQ_ARMED;
	else if (!cq->cq.arming)
		cq->cq.arming = CQ_ARMED_FOR_ERRORS;
	if (cq->cq.arming == CQ_ARMED ?
		    unseen :
		    cq->cq.done_at_error && cq->cq.ring.done - cq->cq.done_at_error < unseen)
		announce(card, cq);
}
