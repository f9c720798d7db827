/* Fetches commands from the queue in the guest's memory, and puts their replies back. */
#include "vm/mlx5/firmware.h"

/* A slot holds the first bytes of a request and of its reply. The rest are in chains of blocks. */
enum {
	SLOTS = 32,
	SLOT_SIZE = 64,
	SLOT_REQUEST_SIZE = BYTES(4, 4),
	SLOT_REQUEST_CHAIN = BYTES(8, 8),
	SLOT_REQUEST = 16,
	SLOT_REPLY = 32,
	SLOT_REPLY_CHAIN = BYTES(48, 8),
	SLOT_REPLY_SIZE = BYTES(56, 4),
	SLOT_OWNER = BYTES(63, 1),
	HEADER_SIZE = 16,
	BLOCK_DATA_SIZE = 512,
	BLOCK_LINK = 560,
};

/* This lists 8 GiB in small pages, and the longest reply that a driver asks for is far shorter. */
enum {
	LONGEST_REQUEST = 16 << 20,
	LONGEST_REPLY = 1 << 20,
};

static bool read_chain(struct card *card, uint64_t address, struct bytes to)
{
	uint8_t block[BLOCK_LINK + 8];

	for (; to.size && address; to = bytes__from(to, BLOCK_DATA_SIZE)) {
		card__read_memory(card, address, BYTES_OF(block));
		bytes__copy(to, BYTES_OF(block), BLOCK_DATA_SIZE);
		address = bytes__get(BYTES_OF(block), BYTES(BLOCK_LINK, 8));
	}
	return !to.size;
}

static bool write_chain(struct card *card, uint64_t address, struct bytes from)
{
	uint8_t link[8];

	while (from.size && address) {
		card__write_memory(card, address,
				   (struct bytes){ from.data, MIN(from.size, BLOCK_DATA_SIZE) });
		from = bytes__from(from, BLOCK_DATA_SIZE);
		if (from.size) {
			card__read_memory(card, address + BLOCK_LINK, BYTES_OF(link));
			address = bytes__get(BYTES_OF(link), BYTES(0, 8));
		}
	}
	return !from.size;
}

static struct bytes new_message(size_t size)
{
	size = MAX(size, HEADER_SIZE);
	return (struct bytes){ g_malloc0(size), size };
}

/* Returns a fault of the mailboxes. The command's own status is in the reply. */
static enum refusal exchange(struct card *card, struct bytes slot)
{
	size_t in_size = bytes__get(slot, SLOT_REQUEST_SIZE);
	size_t out_size = bytes__get(slot, SLOT_REPLY_SIZE);
	enum refusal refusal = REFUSED_REQUEST_SIZE;
	struct bytes in, out;

	if (in_size > LONGEST_REQUEST)
		return REFUSED_REQUEST_SIZE;
	if (out_size > LONGEST_REPLY)
		return REFUSED_REPLY_SIZE;
	in = new_message(in_size);
	out = new_message(out_size);
	bytes__copy(in, bytes__from(slot, SLOT_REQUEST), HEADER_SIZE);
	if (read_chain(card, bytes__get(slot, SLOT_REQUEST_CHAIN), bytes__from(in, HEADER_SIZE))) {
		card__execute(card, in, out);
		bytes__copy(bytes__from(slot, SLOT_REPLY), out, HEADER_SIZE);
		refusal = write_chain(card, bytes__get(slot, SLOT_REPLY_CHAIN),
				      bytes__from(out, HEADER_SIZE)) ?
				  ACCEPTED :
				  REFUSED_REPLY_SIZE;
	}
	g_free(in.data);
	g_free(out.data);
	return refusal;
}

static void run_slot(struct card *card, uint64_t address)
{
	uint8_t data[SLOT_SIZE];
	struct bytes slot = BYTES_OF(data);
	enum refusal refusal;

	card__read_memory(card, address, slot);
	refusal = exchange(card, slot);
	if (refusal)
		card__refuse(bytes__from(slot, SLOT_REPLY), refusal);
	bytes__set(slot, SLOT_OWNER, 0);
	card__write_memory(card, address, slot);
}

void card__run_commands(struct card *card, uint32_t slots)
{
	/* The driver polls for the commands that create and destroy the queue of these events. */
	bool had_listener = card__find_listener(card, CARD_EVENT_COMMAND);

	for (size_t i = 0; i < SLOTS; i++)
		if (slots >> i & 1)
			run_slot(card, card->command_queue + i * SLOT_SIZE);
	if (had_listener)
		card__post_event(card, card__find_listener(card, CARD_EVENT_COMMAND),
				 CARD_EVENT_COMMAND, slots);
}
