/* The card's PCI function: configuration space, MSI-X, and the registers in its one BAR. */
#include <string.h>

#include "vm/mlx5/firmware.h"

enum {
	CONFIG_BAR = 0x10,
	CONFIG_MSIX = 0x40,
	MSIX_ENABLED = 0x80,
	MSIX_ALL_MASKED = 0x40,
};

/* The words of an entry in the MSI-X table. */
enum {
	VECTOR_ADDRESS_LOW,
	VECTOR_ADDRESS_HIGH,
	VECTOR_DATA,
	VECTOR_MASKED
};

/* Offsets in the BAR. All but the MSI-X table are big-endian, and what is not here reads as 0. */
enum {
	BAR_VERSION = 0x0,
	BAR_INTERFACE = 0x4,
	BAR_COMMAND_QUEUE_HIGH = 0x10,
	BAR_COMMAND_QUEUE_LOW = 0x14,
	BAR_COMMAND_DOORBELL = 0x18,
	BAR_CLOCK_HIGH = 0x1000,
	BAR_CLOCK_LOW = 0x1004,
	BAR_HEARTBEAT = 0x1010,
	BAR_MSIX_TABLE = 0x3000,
	BAR_MSIX_PENDING = 0x3800,
	BAR_UARS = 0x10000,
};

/* Offsets in a UAR, a page of doorbells. */
enum {
	UAR_SIZE = 0x1000,
	UAR_ARM_CQ = 0x20,
	UAR_SEND = 0x800,
	UAR_SEND_SPACING = 0x100,
};

/* Version 16.35.9999: a ConnectX-5's series, with a number that no release has. */
enum {
	VERSION_MAJOR = 16,
	VERSION_MINOR = 35,
	VERSION_PATCH = 9999,
	INTERFACE_REVISION = 5,
	LOG_COMMAND_SLOTS = 5,
	LOG_SLOT_SIZE = 6,
};

static const struct {
	uint8_t offset;
	uint32_t value, writable;
} config_words[] = {
	{ 0x00, 0x101715b3, 0 }, /* Mellanox ConnectX-5 */
	{ 0x04, 0x00100000, 0x0547 }, /* has capabilities */
	{ 0x08, 0x02000000, 0 }, /* a network controller */
	{ CONFIG_BAR, 0, -CARD_BAR_SIZE },
	{ 0x2c, 0x000715b3, 0 },
	{ 0x34, CONFIG_MSIX, 0 },
	{ CONFIG_MSIX, (CARD_VECTORS - 1) << 16 | 0x11, 0xc0000000 },
	{ CONFIG_MSIX + 4, BAR_MSIX_TABLE, 0 },
	{ CONFIG_MSIX + 8, BAR_MSIX_PENDING, 0 },
};

struct card *card__new(const struct mlx5_config *config, const struct card_bus *bus)
{
	struct card *card = g_new0(struct card, 1);

	card->config = config;
	card->bus = *bus;
	card->played = g_hash_table_new(NULL, NULL);
	card->tracing = g_getenv("VERBTRACE_MLX5_TRACE");
	for (size_t i = 0; i < G_N_ELEMENTS(config_words); i++)
		memcpy(card->pci_config + config_words[i].offset,
		       &(uint32_t){ GUINT32_TO_LE(config_words[i].value) }, 4);
	if (config->infiniband)
		card->pci_config[0x0a] = 0x07; /* the subclass */
	for (size_t i = 0; i < CARD_VECTORS; i++)
		card->vectors[i][VECTOR_MASKED] = 1;
	for (size_t i = 0; i < KIND_COUNT; i++)
		card->objects[i] = g_hash_table_new(g_int_hash, g_int_equal);
	card__fill_capabilities(card);
	card__reset_port(card);
	return card;
}

void card__free(struct card *card)
{
	card__free_objects(card);
	for (size_t i = 0; i < KIND_COUNT; i++)
		g_hash_table_destroy(card->objects[i]);
	g_hash_table_destroy(card->played);
	g_free(card);
}

/* An access to the card's own BAR would wait for the card, which is waiting for the access. */
static bool is_reachable(const struct card *card, uint64_t address, size_t size)
{
	uint64_t bar = card__read_config(card, CONFIG_BAR, 4);

	return size && address <= UINT64_MAX - size &&
	       (address + size <= bar || address >= bar + CARD_BAR_SIZE);
}

void card__read_memory(struct card *card, uint64_t address, struct bytes to)
{
	if (is_reachable(card, address, to.size))
		card->bus.read(card->bus.context, address, to.data, to.size);
	else
		memset(to.data, 0, to.size);
}

void card__write_memory(struct card *card, uint64_t address, struct bytes from)
{
	if (is_reachable(card, address, from.size))
		card->bus.write(card->bus.context, address, from.data, from.size);
}

void card__interrupt(struct card *card, unsigned int vector)
{
	if (card->bus.interrupt)
		card->bus.interrupt(card->bus.context, vector);
	else
		card->pending_vectors |= 1u << vector;
}

static void deliver_interrupts(struct card *card)
{
	if ((card->pci_config[CONFIG_MSIX + 3] & (MSIX_ENABLED | MSIX_ALL_MASKED)) != MSIX_ENABLED)
		return;
	for (unsigned int i = 0; i < CARD_VECTORS; i++) {
		const uint32_t *vector = card->vectors[i];
		uint32_t data = GUINT32_TO_LE(vector[VECTOR_DATA]);

		if (!(card->pending_vectors >> i & 1) || vector[VECTOR_MASKED] & 1)
			continue;
		card->pending_vectors &= ~(1u << i);
		card__write_memory(card,
				   (uint64_t)vector[VECTOR_ADDRESS_HIGH] << 32 |
					   vector[VECTOR_ADDRESS_LOW],
				   (struct bytes){ (uint8_t *)&data, sizeof(data) });
	}
}

static bool is_in_config(const struct card *card, uint32_t offset, unsigned int size)
{
	return size <= 4 && offset <= sizeof(card->pci_config) - size;
}

uint32_t card__read_config(const struct card *card, uint32_t offset, unsigned int size)
{
	uint32_t value = 0;

	if (is_in_config(card, offset, size))
		memcpy(&value, card->pci_config + offset, size);
	return GUINT32_FROM_LE(value);
}

static uint8_t writable_bits(uint32_t offset)
{
	for (size_t i = 0; i < G_N_ELEMENTS(config_words); i++)
		if (config_words[i].offset == offset - offset % 4)
			return config_words[i].writable >> offset % 4 * 8;
	return 0;
}

void card__write_config(struct card *card, uint32_t offset, unsigned int size, uint32_t value)
{
	if (!is_in_config(card, offset, size))
		return;
	for (; size--; offset++, value >>= 8)
		card->pci_config[offset] ^=
			(card->pci_config[offset] ^ value) & writable_bits(offset);
	deliver_interrupts(card);
}

static uint32_t *vector_word(struct card *card, uint32_t offset)
{
	offset -= BAR_MSIX_TABLE;
	return offset < sizeof(card->vectors) ? &card->vectors[offset / 16][offset / 4 % 4] : NULL;
}

uint64_t card__ticks(const struct card *card)
{
	return (uint64_t)card->now_us / 4 * (CARD_CLOCK_KHZ / 250);
}

static uint32_t read_register(struct card *card, uint32_t offset)
{
	switch (offset) {
	case BAR_VERSION:
		return VERSION_MINOR << 16 | VERSION_MAJOR;
	case BAR_INTERFACE:
		return INTERFACE_REVISION << 16 | VERSION_PATCH;
	case BAR_COMMAND_QUEUE_LOW:
		return LOG_COMMAND_SLOTS << 4 | LOG_SLOT_SIZE;
	case BAR_CLOCK_HIGH:
		return card__ticks(card) >> 32;
	case BAR_CLOCK_LOW:
		return card__ticks(card);
	case BAR_HEARTBEAT:
		/* The driver gives up on a card whose count stands still. */
		return ++card->heartbeat & 0xffffff;
	default:
		return 0;
	}
}

uint64_t card__read_bar(struct card *card, uint32_t offset, unsigned int size)
{
	const uint32_t *vector = vector_word(card, offset);
	uint32_t word;

	if (size > 4)
		return card__read_bar(card, offset, 4) | card__read_bar(card, offset + 4, 4) << 32;
	word = vector ? *vector : GUINT32_SWAP_LE_BE(read_register(card, offset - offset % 4));
	return word >> offset % 4 * 8 & ((1ull << size * 8) - 1);
}

static void write_register(struct card *card, uint32_t offset, uint32_t value)
{
	if (offset == BAR_COMMAND_QUEUE_HIGH)
		card->command_queue = (uint64_t)value << 32 | (uint32_t)card->command_queue;
	else if (offset == BAR_COMMAND_QUEUE_LOW)
		card->command_queue = card->command_queue >> 32 << 32 | (value & ~0xfffu);
	else if (offset == BAR_COMMAND_DOORBELL)
		card__run_commands(card, value);
}

/* A send doorbell is the start of a work request. Some drivers go on to write the rest of it. */
static void ring_doorbell(struct card *card, uint32_t offset, uint32_t first, uint32_t second)
{
	struct card_object *queue;

	if (offset == UAR_ARM_CQ) {
		card__arm_cq(card, second & 0xffffff, first);
	} else if (offset >= UAR_SEND && offset % UAR_SEND_SPACING == 0) {
		queue = card__find(card, KIND_QP, second >> 8);
		queue = queue ?: card__find(card, KIND_SQ, second >> 8);
		if (queue)
			card__do_work(card, queue);
	}
}

void card__write_bar(struct card *card, uint32_t offset, unsigned int size, uint64_t value)
{
	uint32_t first = GUINT32_SWAP_LE_BE(value), second = GUINT32_SWAP_LE_BE(value >> 32);
	uint32_t *vector = vector_word(card, offset);

	if (size == 4 && vector)
		*vector = value;
	else if (size == 4)
		write_register(card, offset, first);
	else if (size == 8 && offset >= BAR_UARS)
		ring_doorbell(card, offset % UAR_SIZE, first, second);
	deliver_interrupts(card);
}

void card__advance(struct card *card, int64_t now_us)
{
	card->now_us = now_us;
	card__watch_work(card);
	deliver_interrupts(card);
}

int card__patience(const struct card *card)
{
	if (!card->watched.length)
		return -1;
	return MAX(card->next_watch_us - card->now_us, 0) / 1000 + 1;
}
