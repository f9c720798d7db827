/*
 * Carries out work requests as a card does whose packets nobody answers. Local requests and
 * unacknowledged sends succeed, a reliable send runs out of retries, and nothing is ever received.
 */
#include "vm/mlx5/firmware.h"

enum {
	/* The counts of posted requests, in a queue's record. */
	RECORD_RECEIVES = BYTES(2, 2),
	RECORD_SENDS = BYTES(6, 2),
	RECORD_SIZE = 8,
	/* The start of a send request. Its size is in 16 bytes, and a queue's entries have 64. */
	WORK_OPCODE = BYTES(3, 1),
	REQUEST_SIZE = BITS(58, 6),
	REQUEST_SIGNALLED = BITS(92, 1),
	REQUEST_START_SIZE = 16,
};

enum {
	OPCODE_NOP = 0x00,
	OPCODE_LOCAL_INVALIDATE = 0x1b,
	OPCODE_FILL_MKEY = 0x25,
};

enum {
	SYNDROME_FLUSHED = 0x05,
	SYNDROME_RETRIES_EXCEEDED = 0x15,
	VENDOR_ERROR_FLUSHED = 0xf9,
	VENDOR_ERROR_RETRIES_EXCEEDED = 0x81,
};

enum {
	WATCH_INTERVAL_US = 10000,
	MOST_WATCHED_AT_ONCE = 64,
};

/* A count that is further ahead than the queue is long is not believed. */
static uint16_t outstanding(const struct ring *ring, uint16_t posted)
{
	uint16_t count = posted - ring->done;

	return ring->cq && count <= 1ull << ring->log_count ? count : 0;
}

static bool is_local(uint8_t opcode)
{
	return opcode == OPCODE_NOP || opcode == OPCODE_LOCAL_INVALIDATE ||
	       opcode == OPCODE_FILL_MKEY;
}

static struct card_completion next_completion(const struct card_object *queue,
					      const struct ring *ring)
{
	return (struct card_completion){
		.receive = ring == &queue->work.receive,
		.counter = ring->done,
		.queue = queue->number,
		.user_index = queue->work.user_index,
	};
}

static void flush(struct card_completion *completion)
{
	completion->syndrome = SYNDROME_FLUSHED;
	completion->vendor_error = VENDOR_ERROR_FLUSHED;
}

/* Returns false while the oldest send still waits for its acknowledgement. */
static bool finish_send(struct card *card, struct card_object *queue,
			struct card_completion *completion)
{
	int64_t retry_time = card_object__retry_time_us(queue);

	if (card_object__condition(queue) == QUEUE_FAILED) {
		flush(completion);
		return true;
	}
	if (!retry_time || is_local(completion->opcode))
		return true;
	if (!queue->work.give_up_us)
		queue->work.give_up_us = card->now_us + MIN(retry_time, INT64_MAX - card->now_us);
	if (card->now_us < queue->work.give_up_us)
		return false;
	completion->syndrome = SYNDROME_RETRIES_EXCEEDED;
	completion->vendor_error = VENDOR_ERROR_RETRIES_EXCEEDED;
	card__fail_qp(card, queue);
	return true;
}

static void run_sends(struct card *card, struct card_object *queue, uint16_t posted)
{
	struct ring *ring = &queue->work.send;

	for (unsigned int left = outstanding(ring, posted), entries; left; left -= entries) {
		struct card_completion completion = next_completion(queue, ring);
		uint8_t data[REQUEST_START_SIZE];
		struct bytes request = BYTES_OF(data);

		card__read_memory(card, card_object__entry(queue, ring, ring->done), request);
		completion.opcode = bytes__get(request, WORK_OPCODE);
		if (!finish_send(card, queue, &completion))
			return;
		if (completion.syndrome || bytes__get(request, REQUEST_SIGNALLED))
			card__complete(card, ring->cq, &completion);
		entries = (bytes__get(request, REQUEST_SIZE) + 3) / 4;
		entries = CLAMP(entries, 1, left);
		ring->done += entries;
	}
	queue->work.give_up_us = 0;
}

static void flush_receives(struct card *card, struct card_object *queue, uint16_t posted)
{
	struct ring *ring = &queue->work.receive;

	for (unsigned int left = outstanding(ring, posted); left--; ring->done++) {
		struct card_completion completion = next_completion(queue, ring);

		flush(&completion);
		card__complete(card, ring->cq, &completion);
	}
}

static void set_watched(struct card *card, struct card_object *queue, bool watched)
{
	if (queue->work.watch)
		g_queue_delete_link(&card->watched, queue->work.watch);
	if (watched)
		g_queue_push_tail(&card->watched, queue);
	queue->work.watch = watched ? card->watched.tail : NULL;
}

void card__do_work(struct card *card, struct card_object *queue)
{
	uint8_t data[RECORD_SIZE];
	struct bytes record = BYTES_OF(data);
	bool flushing;

	if (card_object__condition(queue) == QUEUE_IDLE)
		return;
	card__read_memory(card, queue->record, record);
	run_sends(card, queue, bytes__get(record, RECORD_SENDS));
	flushing = card_object__condition(queue) == QUEUE_FAILED && queue->work.receive.cq;
	if (flushing)
		flush_receives(card, queue, bytes__get(record, RECORD_RECEIVES));
	/* Posting a receive rings no doorbell, yet whoever drains a failed QP waits for its flush.
	 */
	set_watched(card, queue, flushing || queue->work.give_up_us);
}

void card__forget_work(struct card *card, struct card_object *queue)
{
	set_watched(card, queue, false);
	queue->work.send.done = 0;
	queue->work.receive.done = 0;
	queue->work.give_up_us = 0;
}

/* The queues take turns, so that thousands of them cannot starve the guest's commands. */
void card__watch_work(struct card *card)
{
	if (card->now_us < card->next_watch_us)
		return;
	card->next_watch_us = card->now_us + WATCH_INTERVAL_US;
	for (size_t left = MIN(card->watched.length, MOST_WATCHED_AT_ONCE); left--;) {
		struct card_object *queue = card->watched.head->data;

		set_watched(card, queue, card_object__condition(queue) != QUEUE_IDLE);
		if (card->now_us >= queue->work.give_up_us)
			card__do_work(card, queue);
	}
}
